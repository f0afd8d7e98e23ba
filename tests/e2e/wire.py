"""HTTP/1.1 and HTTP/2 peers that a test steps by hand. One test holds the client and the server.

Nothing runs in the background: bytes move, on every connection, while the test waits in until().
"""

import contextlib
import functools
import selectors
import socket
import ssl
import struct
import time
from collections import deque

import h2.config
import h2.connection
import h2.events
import h2.exceptions

from harness import PATIENCE

H1, H2 = "http/1.1", "h2"
SELECTOR = selectors.DefaultSelector()
OPEN = set()  # Every Link and Server.


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        for key, _ in SELECTOR.select(0.005):
            key.data()
    return result


def close_all():
    for each in list(OPEN):
        each.close()


class Link:
    """A connection. `ending` becomes "closed" or, for a reset or unfinished TLS, "broken"."""

    def __init__(self, handle, tls=None, **options):
        handle.setblocking(False)
        if handle.family != socket.AF_UNIX:  # As one from a box with no namespaces is, out here.
            handle.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            tls.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
            handle = tls.wrap_socket(handle, do_handshake_on_connect=False,
                                     suppress_ragged_eofs=False, **options)
        self.handle, self.ready = handle, not tls
        self.received, self.unsent = bytearray(), bytearray()
        self.ending, self.reading, self.watched = None, True, 0
        self.protocol = None  # With none, bytes stay in `received`.
        OPEN.add(self)
        self.move()

    def move(self):
        if self not in OPEN:
            return
        for action in self._write, self._read:
            try:
                if not self.ready and not self.ending:
                    self.handle.do_handshake()
                    self.ready = True
                action()
            except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                pass
            except OSError:
                self.unsent.clear()
                if action == self._read or not self.ready:
                    self.ending = self.ending or "broken"
        if self.protocol:
            self.protocol.advance()
        self._watch()

    def _write(self):
        while self.unsent:
            del self.unsent[:self.handle.send(self.unsent[:1 << 16])]

    def _read(self):
        while self.reading and not self.ending:
            data = self.handle.recv(1 << 16)
            self.received += data
            self.ending = None if data else "closed"

    def _watch(self):
        wanted = self in OPEN and (selectors.EVENT_READ * (self.reading and not self.ending)
                                   | selectors.EVENT_WRITE * bool(self.unsent and self.ready))
        if wanted != self.watched:
            if self.watched:
                SELECTOR.unregister(self.handle)
            if wanted:
                SELECTOR.register(self.handle, wanted, self.move)
            self.watched = wanted

    def send(self, data):
        """Queues the bytes. All that is queued before the next wait leaves in one write."""
        self.unsent += data
        self._watch()

    def flush(self):
        until(lambda: not self.unsent)

    def listen(self, reading):
        self.reading = reading
        self.move()

    def read(self, count):
        until(lambda: len(self.received) >= count or self.ending)
        return self.take(count)

    def take(self, count):
        data = bytes(self.received[:count])
        del self.received[:count]
        return data

    def ended(self):
        return until(lambda: self.ending)

    def close(self):
        OPEN.discard(self)
        self._watch()
        self.handle.close()

    def close_tls(self):
        """With the alert that tells the peer that nothing was cut off."""
        self.flush()
        with contextlib.suppress(ssl.SSLWantReadError):
            self.handle.unwrap()
        self.close()

    def reset(self):
        self.handle.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


class Stream:
    """A request and its reply, from either end. Heads are dicts, spelt as HTTP/2 spells them."""

    def __init__(self, protocol, number=None):
        self.protocol, self.link, self.number = protocol, protocol.link, number
        self.interim, self.fields, self.body, self.trailers = [], None, bytearray(), {}
        self.ending = None  # Of what is received: "whole" or "cut".
        self.error = None  # The code of an RST_STREAM.
        self.sent = {}  # The last head sent.

    def take_head(self, pairs):
        fields = {}
        for name, value in pairs:
            fields[name] = f"{fields[name]}, {value}" if name in fields else value
        if self.fields is not None:
            self.trailers = fields
        elif fields.get(":status", "").startswith("1") and fields[":status"] != "101":
            self.interim.append(fields)
        else:
            self.fields = fields

    def head(self):
        until(lambda: self.fields or self.ending)
        assert self.fields, f"cut before its head, with code {self.error}"
        return self.fields

    def status(self):
        """None if the stream is cut before it has one."""
        until(lambda: self.fields or self.ending)
        return self.fields and int(self.fields[":status"])

    def read(self, count):
        until(lambda: len(self.body) >= count or self.ending)
        data = bytes(self.body[:count])
        del self.body[:count]
        return data

    def ended(self):
        return until(lambda: self.ending)

    def rest(self):
        assert self.ended() == "whole", (self.fields, self.error)
        return bytes(self.body)

    def send_head(self, fields, end=False):
        """`fields` is a dict, or a list of pairs."""
        self.sent = dict(fields)
        self.protocol.send_head(self, list(fields.items()) if isinstance(fields, dict) else fields,
                                end)

    def send(self, data):
        self.protocol.send(self, data)

    def finish(self, trailers=None):
        self.protocol.finish(self, trailers or {})

    def cut(self, code=2):
        self.protocol.cut(self, code)

    def begin(self, status=200, fields=None):
        """Starts a reply whose length is not declared."""
        self.send_head({":status": str(status), **(fields or {})})

    def reply(self, body=b"ok", status=200, fields=None):
        self.begin(status, {"content-length": str(len(body)), **(fields or {})})
        self.send(body)
        self.finish()


class Protocol:
    """A client if it has no `server`."""

    def __init__(self, link, server=None, host="api.test", scheme="https"):
        self.link, self.server, self.host, self.scheme = link, server, host, scheme
        link.protocol = self

    def request(self, path="/", fields=None, method="GET", end=True):
        stream = self.open()
        stream.send_head({":method": method, ":scheme": self.scheme, ":authority": self.host,
                          ":path": path, **(fields or {})}, end)
        return stream

    def upload(self, path="/", fields=None):
        return self.request(path, fields, "POST", end=False)


class Http1(Protocol):
    version = H1

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.streams = deque()  # Those not yet received in full.
        self.parser = self._parse()

    def open(self):
        self.streams.append(Stream(self))
        return self.streams[-1]

    def advance(self):
        next(self.parser, None)
        while self.link.ending and self.streams:
            self.streams.popleft().ending = "cut"

    def _line(self):
        while (end := self.link.received.find(b"\r\n")) < 0:
            yield
        return self.link.take(end + 2)[:-2].decode("latin-1")

    def _pairs(self):
        pairs = []
        while line := (yield from self._line()):
            name, value = line.lower().split(":")[0], line.split(":", 1)[1].strip()
            pairs.append((":authority" if name == "host" else name, value))
        return pairs

    def _bytes(self, stream, count):
        while True:
            data = self.link.take(count)
            stream.body += data
            if not (count := count - len(data)):
                return
            yield

    def _parse(self):
        while True:
            first, second = (yield from self._line()).split(" ")[:2]
            pairs = yield from self._pairs()
            if self.server:
                self.server.requests.append(stream := self.open())
                stream.take_head([(":method", first), (":path", second), *pairs])
            else:
                stream = self.streams[0] if self.streams else self.open()
                stream.take_head([(":status", second), *pairs])
            if second == "101":
                self.link.protocol = None
                return
            if stream.fields:
                yield from self._body(stream)
                self.streams.popleft().ending = "whole"

    def _body(self, stream):
        fields = stream.fields
        assert not {"content-length", "transfer-encoding"} <= set(fields)
        if stream.sent.get(":method") == "HEAD" or fields.get(":status") in ("204", "304"):
            return
        if "transfer-encoding" in fields:
            while size := int((yield from self._line()), 16):
                yield from self._bytes(stream, size)
                assert (yield from self._line()) == ""
            stream.take_head((yield from self._pairs()))
        elif "content-length" in fields or self.server:
            yield from self._bytes(stream, int(fields.get("content-length", 0)))
        else:
            while True:
                stream.body += self.link.take(len(self.link.received))
                if self.link.ending == "closed":
                    return
                yield

    def _send_lines(self, first, pairs):
        lines = [first, *(f"{name}: {value}" for name, value in pairs), "", ""]
        self.link.send("\r\n".join(lines).encode("latin-1"))

    def send_head(self, stream, pairs, end):
        sent = stream.sent
        pairs = [pair for pair in pairs if not pair[0].startswith(":")]
        stream.chunked = not (end or "content-length" in sent or sent.get(":status", "2") < "2")
        if stream.chunked:
            pairs.append(("transfer-encoding", "chunked"))
        if self.server:
            self._send_lines(f"HTTP/1.1 {sent[':status']} Words", pairs)
        else:
            self._send_lines(f"{sent[':method']} {sent[':path']} HTTP/1.1",
                             [("host", sent[":authority"]), *pairs])
        if sent.get(":status") == "101":
            self.link.protocol = None

    def send(self, stream, data):
        self.link.send(b"%x\r\n%s\r\n" % (len(data), data) if stream.chunked else data)

    def finish(self, stream, trailers):
        if stream.chunked:
            self._send_lines("0", trailers.items())

    def cut(self, stream, code):
        self.link.flush()
        self.link.close()

    def backlog(self):
        return len(self.link.unsent)


class Http2(Protocol):
    """It sends whatever it is given, and is strict about what it receives."""

    version = H2

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(
            client_side=not self.server, header_encoding="latin-1",
            validate_outbound_headers=False, normalize_outbound_headers=False))
        # The library's Huffman coder takes seconds over a long field.
        self.h2.encoder.encode = functools.partial(self.h2.encoder.encode, huffman=False)
        self.streams, self.pongs, self.goaway = {}, 0, None
        self.waiting = {}  # Stream to the data and trailers that its window holds back.
        self.granting = True  # Whether it widens its windows.
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 24)
        self.transmit()

    def open(self):
        number = self.h2.get_next_available_stream_id()
        self.streams[number] = Stream(self, number)
        return self.streams[number]

    def advance(self):
        while self.link.received and self.goaway is None:
            for event in self.h2.receive_data(self.link.take(1 << 16)):
                self._handle(event)
            self.transmit()
        if self.link.ending:
            for stream in self.streams.values():
                stream.ending = stream.ending or "cut"

    def _handle(self, event):
        if isinstance(event, h2.events.RequestReceived):
            self.streams[event.stream_id] = Stream(self, event.stream_id)
            self.server.requests.append(self.streams[event.stream_id])
        stream = self.streams.get(getattr(event, "stream_id", None))
        if hasattr(event, "headers"):
            stream.take_head(event.headers)
        elif isinstance(event, h2.events.DataReceived):
            stream.body += event.data
            if self.granting:
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.StreamEnded):
            stream.ending = "whole"
        elif isinstance(event, h2.events.StreamReset) and stream:
            stream.ending, stream.error = stream.ending or "cut", event.error_code
        elif isinstance(event, h2.events.PingAckReceived):
            self.pongs += 1
        elif isinstance(event, h2.events.ConnectionTerminated):
            self.goaway = event.error_code

    def transmit(self):
        for stream, parts in list(self.waiting.items()):
            try:
                while parts and self._send_part(stream.number, parts[0]):
                    parts.popleft()
            except h2.exceptions.ProtocolError:  # The stream or the connection is closed.
                parts.clear()
            if not parts:
                del self.waiting[stream]
        self.link.send(self.h2.data_to_send())

    def _send_part(self, number, part):
        if isinstance(part, bytearray):
            while part and (room := min(self.h2.local_flow_control_window(number), 1 << 14)) > 0:
                self.h2.send_data(number, bytes(part[:room]))
                del part[:room]
            return not part
        if part:
            self.h2.send_headers(number, list(part.items()), end_stream=True)
        else:
            self.h2.end_stream(number)
        return True

    def send_head(self, stream, pairs, end):
        self.h2.send_headers(stream.number, pairs, end_stream=end)
        self.transmit()

    def send(self, stream, data):
        self.waiting.setdefault(stream, deque()).append(bytearray(data))
        self.transmit()

    def finish(self, stream, trailers):
        self.waiting.setdefault(stream, deque()).append(trailers)
        self.transmit()

    def cut(self, stream, code):
        self.h2.reset_stream(stream.number, code)
        self.transmit()

    def backlog(self):
        return len(self.link.unsent) + sum(len(part) for parts in self.waiting.values()
                                           for part in parts)

    def ping(self):
        """Returns once the peer has read all that was sent before."""
        before = self.pongs
        self.h2.ping(bytes(8))
        self.transmit()
        until(lambda: self.pongs > before or self.link.ending)
        assert self.pongs > before

    def send_frame(self, kind, flags, number, payload):
        """Behind the library's back."""
        self.link.send(len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, number)
                       + payload)


PROTOCOLS = {H1: Http1, H2: Http2}


class Server:
    """Speaks one version, or with None leaves its `links` to the test."""

    def __init__(self, version, tls):
        self.version, self.tls = version, tls
        if tls and version:
            tls.set_alpn_protocols([version])
        self.handle = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.address = "%s:%d" % self.handle.getsockname()
        self.links, self.requests, self.taken = [], [], 0
        SELECTOR.register(self.handle, selectors.EVENT_READ, self._accept)
        OPEN.add(self)

    def _accept(self):
        self.links.append(link := Link(self.handle.accept()[0], self.tls, server_side=True))
        if self.version:
            PROTOCOLS[self.version](link, self).advance()

    def next(self):
        """The next request, once its head is in."""
        until(lambda: len(self.requests) > self.taken)
        self.taken += 1
        return self.requests[self.taken - 1]

    def paths(self):
        return [request.fields[":path"] for request in self.requests]

    def close(self):
        OPEN.discard(self)
        SELECTOR.unregister(self.handle)
        self.handle.close()


def round_trip(client, server, path="/good", fields=None):
    """Shows that a request passes, and gives it as the server saw it."""
    call = client.request(path, fields)
    until(lambda: call.ending or path in server.paths()[server.taken:])
    assert not call.ending, (call.fields, call.body, call.error)
    while (request := server.next()).fields[":path"] != path:
        pass
    request.reply(path.encode())
    assert (call.status(), call.rest()) == (200, path.encode())
    return request
