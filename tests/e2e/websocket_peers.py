"""Both ends of a WebSocket, frame by frame, on connections from `wire`."""

import os

from wire import until

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
OFFER = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13",
         "sec-websocket-key": "dGhlIHNhbXBsZSBub25jZQ=="}  # The example of RFC 6455.
ACCEPT = {"connection": "Upgrade", "upgrade": "websocket",
          "sec-websocket-accept": "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="}


def frame(kind, data, last=True, masked=False):
    size = len(data)
    short, width = (size, 0) if size < 126 else (126, 2) if size < 1 << 16 else (127, 8)
    start = bytes([last << 7 | kind, masked << 7 | short])
    start += size.to_bytes(width, "big") if width else b""
    if not masked:
        return start + data
    key = os.urandom(4)
    return start + key + bytes(byte ^ key[n % 4] for n, byte in enumerate(data))


def messages(link):
    """Yields the kind and the data of each message or control frame from a server, until it ends.

    A message that the end cuts short has the kind None."""
    kind, data = None, b""
    while len(start := link.read(2)) == 2:
        assert not start[0] & 0x70 and not start[1] & 0x80, "reserved bits, or a mask"
        size = start[1]
        if size >= 126:
            least = 126 if size == 126 else 1 << 16
            size = int.from_bytes(link.read(2 if size == 126 else 8), "big")
            assert size >= least, "a length is not in its shortest form"
        payload, code = link.read(size), start[0] & 15
        if code >= CLOSE:
            assert size < 126 and start[0] & 0x80, "a control frame is long, or in parts"
            yield code, payload
            continue
        assert (code == CONTINUATION) == (kind is not None)
        kind, data = kind or code, data + payload
        if start[0] & 0x80 and len(payload) == size:
            yield kind, data
            kind, data = None, b""
    if data:
        yield None, data


def upgrade(client, server, fields=None, early=b""):
    """Gives the client's link and the server's. `early` leaves in the same write as the 101."""
    call = client.request("/socket", {**OFFER, **(fields or {})})
    until(lambda: call.ending or server.requests[server.taken:])
    assert not call.ending, (call.fields, call.body)
    request = server.next()
    assert request.fields["upgrade"] == "websocket"
    assert request.fields["connection"].lower() == "upgrade"
    assert request.fields["sec-websocket-key"] == OFFER["sec-websocket-key"]
    request.begin(101, ACCEPT)
    request.link.send(early)
    assert call.status() == 101
    assert {name: call.fields[name].lower() for name in ACCEPT} == {
        name: value.lower() for name, value in ACCEPT.items()}
    return client.link, request.link
