"""Crowds, slow peers and garbage leave the gateway up, in bounded memory, and its limits hold."""

import os
import random
import resource
import struct
import subprocess
from collections import Counter

import pytest
from h2.errors import ErrorCodes

from approver import ask
from harness import PROJECT, forbid
from inside import TOKEN, each_crossing, each_version
from websocket_peers import BINARY, frame, messages, upgrade
from wire import H1, H2, Link, round_trip, until

MIB = 1 << 20
OK = b"HTTP/1.1 200 OK\r\n"
NOISE = random.Random(1).randbytes(5000)
DATA, HEADERS, RST_STREAM, SETTINGS, PUSH_PROMISE, PING, GOAWAY, WINDOW, CONTINUATION = (
    0, 1, 3, 4, 5, 6, 7, 8, 9)
END_STREAM, END_HEADERS = 1, 4


@pytest.fixture
def many_files():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def literal(*pairs):
    """An HPACK block of short fields, which uses no table."""
    return b"".join(b"\0%c%s%c%s" % (len(name), name, len(value), value) for name, value in pairs)


def until_stalled(backlog, client, server):
    """Shows that other requests pass, until ten in a row have passed while the backlog stood."""
    seen = []
    while len(seen) < 10 or len(set(seen[-10:])) > 1:
        round_trip(client, server)
        seen.append(backlog())
    assert seen[-1], "it was all taken, with nowhere to go"


def test_a_thousand_connections_are_open_and_served_at_once(many_files, inside):
    secure, clear = inside.serve(H1), inside.serve(H1, "clear.test", tls=False)
    # Most are in the clear, because our own handshakes are slow.
    clients = [inside.client(version) for version in [H1, H2] * 100]
    clients += [inside.client(host="clear.test", tls=False) for _ in range(800)]
    calls = [client.request(f"/{n}") for n, client in enumerate(clients)]
    until(lambda: len(secure.requests + clear.requests) == 1000
          or any(call.ending for call in calls))
    assert [bytes(call.body) for call in calls if call.ending] == []
    for request in secure.requests + clear.requests:
        request.reply(request.fields[":path"].encode())
    assert [call.rest() for call in calls] == [b"/%d" % n for n in range(1000)]
    inside.assert_peak_below(80)


def test_a_connection_past_the_limit_gets_503_until_another_closes(many_files, inside):
    server = inside.serve(H1, tls=False)
    held = [inside.dial("api.test", 80, proxy=True) for _ in range(2047)]
    round_trip(inside.client(tls=False), server)
    refused = inside.client(tls=False).request("/extra")
    assert refused.status() == 503 and b"connections" in refused.rest()
    for handle in held:
        handle.close()

    def admitted():
        call = inside.client(tls=False).request("/later")
        until(lambda: call.ending or len(server.requests) > 1)
        return not call.ending

    until(admitted)
    assert server.paths() == ["/good", "/later"]
    inside.assert_peak_below(64)


def test_a_connection_has_at_most_100_streams(inside):
    server = inside.serve(H2)
    client = inside.client(H2)
    client.ping()
    assert client.h2.remote_settings.max_concurrent_streams == 100
    calls = [client.request() for _ in range(100)]
    requests = [server.next() for _ in calls]
    requests[0].reply()
    until(lambda: any(call.ending for call in calls))
    client.request("/last")
    assert server.next().fields[":path"] == "/last"
    client.h2.remote_settings.max_concurrent_streams = 101
    client.h2.remote_settings.acknowledge()
    assert client.request("/extra").ended() == "cut"
    round_trip(inside.client(H2), server)
    assert "/extra" not in server.paths()


def test_a_request_past_4096_gets_503_until_another_ends(inside):
    server = inside.serve(H2)
    round_trip(spare := inside.client(H2), server)
    calls, requests = [], []
    for _ in range(64):
        client = inside.client(H2)
        calls += [client.request() for _ in range(64)]
        requests += [server.next() for _ in range(64)]
    for client in spare, inside.client(H1):
        refused = client.request("/extra")
        assert refused.status() == 503 and b"requests" in refused.rest()
    for request in requests:
        request.reply()
    assert Counter(call.rest() for call in calls) == {b"ok": 4096}
    round_trip(spare, server)
    assert "/extra" not in server.paths()
    inside.assert_peak_below(96)


LARGE_HEADS = {  # Within the limit, and past it.
    "bytes": [{f"x{n}": "~" * 10_000 for n in range(count)} for count in (6, 7)],
    "one field": [{"x": "~" * size} for size in (60_000, 66_000)],
    "fields": [{f"x{n}": "v" for n in range(count)} for count in (250, 257)],
}


@each_crossing
@pytest.mark.parametrize("kind", LARGE_HEADS)
def test_a_head_past_the_limit_is_refused_either_way(inside, near, far, kind):
    server = inside.serve(far)
    within, past = LARGE_HEADS[kind]
    refused = inside.client(near).request("/bad", past)
    if (near, kind) == (H2, "one field"):  # nghttp2 will not decode it.
        assert refused.ended() == "cut" and refused.protocol.goaway == ErrorCodes.COMPRESSION_ERROR
    else:
        assert refused.status() in (400, 431)
    call = inside.client(near).request("/good")
    server.next().reply(fields=past)
    assert call.status() == 502
    call, request = inside.client(near).request("/good", within), server.next()
    assert within.items() <= request.fields.items()
    request.reply(fields=within)
    assert within.items() <= call.head().items()
    assert server.paths() == ["/good"] * 2


def test_a_small_block_that_expands_past_the_limit_is_refused(inside):
    server = inside.serve(H2)
    call = inside.client(H2).open()
    call.send_head([(":method", "GET"), (":scheme", "https"), (":authority", "api.test"),
                    (":path", "/bad"), *[("x", "v" * 3000)] * 12_000], end=True)
    assert call.status() in (400, 431, None)
    round_trip(inside.client(H2), server)
    assert server.paths() == ["/good"]
    inside.assert_peak_below(24)


def test_held_bodies_share_256_mebibytes(box, inside):
    box.policy += forbid("big", "http:request", "context.input.body_bytes > 999")
    server = inside.serve(H1, tls=False)

    def upload(mebibytes):
        call = inside.client(tls=False).upload("/held")
        for _ in range(mebibytes):
            call.send(bytes(MIB))
            call.link.flush()
        return call

    first, second = upload(200), upload(80)
    assert second.status() == 413 and b"256 MiB" in second.rest()
    first.finish()
    assert b"[policy: big]" in first.rest()
    third = upload(80)
    third.finish()
    assert b"[policy: big]" in third.rest() and server.requests == []
    inside.assert_peak_below(300)


@each_crossing
@pytest.mark.parametrize("slow", ["client", "server"])
def test_a_reader_that_stalls_holds_back_its_writer_and_nobody_else(inside, near, far, slow):
    server = inside.serve(far)
    call, request = inside.client(near).upload(), server.next()
    request.begin()
    assert call.status() == 200
    writer, reader = (request, call) if slow == "client" else (call, request)
    reader.protocol.granting = False
    reader.link.listen(reader.protocol.version == H2)
    writer.send(body := os.urandom(MIB) * 40)
    writer.finish()
    until_stalled(writer.protocol.backlog, inside.client(near), server)
    inside.assert_peak_below(24)
    reader.link.listen(True)
    if reader.protocol.version == H2:
        reader.protocol.h2.increment_flow_control_window(1 << 30)
        reader.protocol.h2.increment_flow_control_window(1 << 30, reader.number)
        reader.protocol.transmit()
    assert reader.rest() == body


@each_version
def test_a_client_that_opens_wide_windows_and_reads_nothing_costs_little(inside, version):
    server = inside.serve(version)
    client = inside.client(H2)
    client.h2.increment_flow_control_window(1 << 30)
    for _ in range(100):
        client.h2.increment_flow_control_window(1 << 30, client.request().number)
    client.link.listen(False)
    requests = [server.next() for _ in range(100)]
    for request in requests:
        request.begin()
        request.send(bytes(2 * MIB))
    protocols = {request.protocol for request in requests}
    other = inside.client(H2)
    for _ in range(50):
        round_trip(other, server)
    assert version == H1 or any(protocol.backlog() for protocol in protocols)
    inside.assert_peak_below(96)


def test_downloads_that_stall_at_full_speed_share_one_bound(inside):
    server, size = inside.serve(H2), 9 * MIB
    calls = []
    for _ in range(12):
        calls.append(call := inside.client(H2).request())
        (request := server.next()).reply(bytes(size))
        until(lambda: len(call.body) > 4.5 * MIB)  # By now its window is as wide as it may be.
        call.protocol.granting = False
    until_stalled(request.protocol.backlog, inside.client(H2), server)
    assert sum(size - len(call.body) for call in calls) - request.protocol.backlog() < 36 * MIB
    inside.assert_peak_below(80)


@pytest.mark.parametrize("slow", ["client", "server"])
def test_a_websocket_message_is_not_held_whole(box, inside, slow):
    box.bind("TOKEN", TOKEN, "api.test")
    server, other = inside.serve(H1), inside.serve(H1, "other.test")
    near, far = upgrade(inside.client(), server, inside.bearer())
    writer, reader = (far, near) if slow == "client" else (near, far)
    reader.listen(False)
    sent = frame(BINARY, body := os.urandom(MIB) * 40)
    if slow == "server":
        sent = b"\x82\xff" + sent[2:10] + bytes(4) + body  # A mask that changes nothing.
    writer.send(sent)
    until_stalled(lambda: len(writer.unsent), inside.client(host="other.test"), other)
    reader.listen(True)
    if slow == "server":
        assert far.read(len(sent)) == sent
    else:
        assert next(messages(near)) == (BINARY, body)
    inside.assert_peak_below(36)  # A frame of ordinary size is held, so that it stays one frame.


def test_a_client_that_piles_requests_behind_a_stalled_one_is_held_back(inside):
    server = inside.serve(H1)
    link = inside.link()
    link.send(b"GET /stalled HTTP/1.1\r\nHost: api.test\r\n\r\n" * 1_000_000)
    server.next()
    until_stalled(lambda: len(link.unsent), inside.client(), server)
    inside.assert_peak_below(24)


BAD_HTTP1_REPLIES = {
    "noise": NOISE + b"\r\n\r\n",
    "nothing": b"",
    "half a head": OK + b"Content-Le",
    "no status": b"HTTP/1.1 OK\r\n\r\n",
    "a status of four digits": b"HTTP/1.1 2000 OK\r\n\r\n",
    "two lengths": OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "a negative length": OK + b"Content-Length: -1\r\n\r\n",
    "a length past 64 bits": OK + b"Content-Length: 18446744073709551617\r\n\r\na",
    "an unknown coding": OK + b"Transfer-Encoding: odd\r\n\r\n",
    "NUL in a value": OK + b"A: b\0c\r\nContent-Length: 0\r\n\r\n",
    "CR in a value": OK + b"A: b\rC: d\r\nContent-Length: 0\r\n\r\n",
    "a pseudo-field": OK + b":status: 500\r\nContent-Length: 0\r\n\r\n",
    "an endless head": OK + b"A: b\r\n" * 200_000,
    "endless interim replies": b"HTTP/1.1 103 Hints\r\n\r\n" * 5000 + OK + b"\r\n",
    "a bad chunk": OK + b"Transfer-Encoding: chunked\r\n\r\nxyz\r\n0\r\n\r\n",
    "a chunk past 64 bits": OK + b"Transfer-Encoding: chunked\r\n\r\n1" + b"0" * 16 + b"\r\n\r\n",
    "endless trailers": (OK + b"Transfer-Encoding: chunked\r\n\r\n0\r\n" + b"A: b\r\n" * 200_000
                         + b"\r\n"),
}
GOOD = (b":status", b"200")
WHOLE = END_HEADERS | END_STREAM
BAD_HTTP2_REPLIES = {  # The kind, the flags, whether it is on the stream, and the payload.
    "a bad block": [(HEADERS, WHOLE, True, b"\xff" * 20)],
    "no status": [(HEADERS, WHOLE, True, literal((b"a", b"b")))],
    "two statuses": [(HEADERS, WHOLE, True, literal(GOOD, GOOD))],
    "a line in the status": [(HEADERS, WHOLE, True, literal((b":status", b"200\r\nA: b")))],
    "a line in a value": [(HEADERS, WHOLE, True, literal(GOOD, (b"a", b"b\r\nC: d")))],
    "chunks": [(HEADERS, WHOLE, True, literal(GOOD, (b"transfer-encoding", b"chunked")))],
    "a switch": [(HEADERS, END_HEADERS, True, literal((b":status", b"101")))],
    "only an interim reply": [(HEADERS, WHOLE, True, literal((b":status", b"103")))],
    "data first": [(DATA, END_STREAM, True, b"data")],
    "too little data": [(HEADERS, END_HEADERS, True, literal(GOOD, (b"content-length", b"9"))),
                        (DATA, END_STREAM, True, b"data")],
    "too much data": [(HEADERS, END_HEADERS, True, literal(GOOD, (b"content-length", b"2"))),
                      (DATA, END_STREAM, True, b"data")],
    "a push": [(PUSH_PROMISE, END_HEADERS, True, b"\0\0\0\2" + literal((b":path", b"/")))],
    "bad settings": [(SETTINGS, 0, False, b"odd")],
    "a window past 31 bits": [(WINDOW, 0, False, b"\x7f\xff\xff\xff")],
    "an endless head": [(HEADERS, 0, True, literal(GOOD))] + [
        (CONTINUATION, 0, True, literal((b"a", b"b" * 100)) * 100)] * 200,
    "endless interim replies": [(HEADERS, END_HEADERS, True, literal((b":status", b"103")))] * 5000,
}


def assert_fails(call, name):
    assert call.ended() == "cut" or call.status() == 502, name


@each_version
def test_garbage_from_an_http1_server_fails_one_request(inside, version):
    server, good = inside.serve(None, "bad.test"), inside.serve(H1)
    for count, (name, reply) in enumerate(BAD_HTTP1_REPLIES.items()):
        call = inside.client(version, "bad.test").request()
        link = until(lambda: server.links[count:])[0]
        assert link.read(4) == b"GET "
        link.send(reply)
        link.flush()
        link.close()
        assert_fails(call, name)
    round_trip(inside.client(version), good)
    inside.assert_peak_below(24)


@each_version
def test_garbage_from_an_http2_server_fails_one_request(inside, version):
    server = inside.serve(H2)
    for name, frames in BAD_HTTP2_REPLIES.items():
        call, request = inside.client(version).request(method="POST"), server.next()
        request.protocol.ping()
        request.link.protocol = None
        for kind, flags, on_stream, payload in frames:
            request.protocol.send_frame(kind, flags, request.number * on_stream, payload)
        assert_fails(call, name)
        request.link.close()
        round_trip(inside.client(version), server)
    inside.assert_peak_below(24)


@each_version
def test_bytes_after_a_reply_are_never_taken_for_the_next(inside, version):
    server = inside.serve(H1)
    client = inside.client(version)
    call, request = client.request(), server.next()
    request.reply()
    request.link.send(OK + b"Content-Length: 5\r\n\r\nstale")
    assert call.rest() == b"ok"
    assert round_trip(client, server).link is not request.link


@each_version
@pytest.mark.parametrize("fault", ["reset", "noise", "absent"])
def test_a_server_that_fails_its_handshake_gives_502(inside, version, fault):
    server, good = inside.serve(None, "bad.test", tls=False), inside.serve(H1)
    if fault == "absent":
        server.close()
    calls = [inside.client(version, "bad.test").request() for _ in range(5)]

    def misbehave():
        while server.links:
            link = server.links.pop()
            link.reset() if fault == "reset" else link.send(NOISE)
        return all(call.ending for call in calls)

    until(misbehave)
    assert all(call.status() == 502 and b"bad.test" in call.rest() for call in calls)
    round_trip(inside.client(version), good)


REQUEST = literal((b":method", b"GET"), (b":scheme", b"https"), (b":authority", b"api.test"),
                  (b":path", b"/flood"))
FLOODS = {  # Frames, with the stream of each.
    "noise": lambda: [(kind, NOISE[kind], kind % 2, NOISE[:kind * 7]) for kind in range(20)],
    "pings": lambda: [(PING, 0, 0, bytes(8))] * 500_000,
    "settings": lambda: [(SETTINGS, 0, 0, b"")] * 500_000,
    "continuations": lambda: [(HEADERS, 0, 1, REQUEST)] + [
        (CONTINUATION, 0, 1, literal((b"a", b"b" * 100)) * 100)] * 4000,
    "resets": lambda: [each for number in range(1, 20_000, 2) for each in (
        (HEADERS, WHOLE, number, REQUEST),
        (RST_STREAM, 0, number, struct.pack(">I", ErrorCodes.CANCEL)))],
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_from_an_http2_client_harms_no_other(box, inside, flood):
    # Such a rule has dials withdrawn, which must not make one of each reset request.
    box.policy += ask("unused", "net:connect", 'context.input.host == "unused.test"')
    server, other = inside.serve(H2), inside.serve(H2, "other.test")
    client, bystander = inside.client(H2), inside.client(H2, "other.test")
    client.link.listen(False)
    for each in FLOODS[flood]():
        client.send_frame(*each)
    for _ in range(50):
        round_trip(bystander, other)
    client.link.close()
    round_trip(inside.client(H2), server)
    inside.assert_peak_below(48)


@pytest.mark.parametrize("proxy", [False, True], ids=["captured", "connect"])
@pytest.mark.parametrize("greeting", [b"SSH-2.0-OpenSSH_9.2\r\n", b"\0\0\0\x08\x04\xd2\x16\x2f"],
                         ids=["ssh", "postgres"])
def test_another_protocol_is_reset_and_told_why(inside, proxy, greeting):
    server = inside.serve(H1, tls=False)
    link = Link(inside.dial("api.test", 80, proxy))
    link.send(greeting)
    ending = "broken" if inside.box.isolation == "namespaces" else "closed"  # Only TCP can reset.
    assert (link.ended(), link.received) == (ending, b"")
    until(lambda: "neither TLS nor HTTP" in inside.denials())
    assert not any(link.received for link in server.links)
    round_trip(inside.client(tls=False, proxy=proxy), server)


@pytest.fixture
def skip(box, inside):
    """skip(seconds) moves the gateway's clock on, and returns once its timers have seen that.

    The gateway starts with no environment, so the library is named in a private copy of /etc."""
    clock, library, layer = box.root / "skipped", box.root / "skip_time.so", box.root / "etc"
    clock.write_bytes(bytes(8))
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", f'-DSKIPPED_FILE="{clock}"',
                    "-o", library, PROJECT / "tests/e2e/programs/skip_time.c"], check=True)
    layer.mkdir()
    (layer / "ld.so.preload").write_text(f"{library}\n")
    inside.wrapper = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec",
                      f"mount -t overlay -o lowerdir={layer}:/etc overlay /etc;"
                      'exec setpriv --inh-caps=-all --ambient-caps=-all "$@"', "sh"]
    witness = inside.serve(H1, "witness.test", tls=False)

    def settle():
        for _ in range(2):
            round_trip(inside.client(host="witness.test", tls=False), witness)

    def advance(seconds):
        settle()
        with clock.open("r+b") as file:
            file.write(struct.pack("q", struct.unpack("q", clock.read_bytes())[0] + seconds))
        settle()

    return advance


def test_a_head_has_a_minute_from_its_first_byte(inside, skip):
    server = inside.serve(H1)
    slow, quick = inside.client(), inside.client()
    for client in slow, quick:
        round_trip(client, server)
    skip(600)
    late, timely = slow.open(), quick.open()
    for part in b"GET /slow HTTP/1.1\r\n", b"Host: api.test\r\n":
        slow.link.send(part)
        quick.link.send(part)
        skip(22)
    quick.link.send(b"\r\n")
    server.next().reply()
    assert timely.rest() == b"ok" and not late.ending
    slow.link.send(b"More: 1\r\n")
    skip(22)
    assert late.ending and late.status() == 408
    assert server.paths().count("/slow") == 1


def test_an_http2_head_has_a_minute_too(inside, skip):
    server = inside.serve(H2)
    slow, quick = inside.client(H2), inside.client(H2)
    for client in slow, quick:
        client.send_frame(HEADERS, END_STREAM, 1, REQUEST)
        client.link.protocol = None
    skip(40)
    quick.send_frame(CONTINUATION, END_HEADERS, 1, b"")
    server.next()
    skip(30)
    assert slow.link.ending and not quick.link.ending


@each_crossing
def test_only_an_hour_of_silence_ends_a_request(inside, skip, near, far):
    server = inside.serve(far)
    call, request = inside.client(near).request("/events"), server.next()
    unanswered, _ = inside.client(near).request("/stalled"), server.next()
    skip(3500)
    assert not unanswered.ending
    request.begin()
    for _ in range(2):
        request.send(b"data: 1\n\n")
        assert call.read(9) == b"data: 1\n\n"
        skip(3500)
    assert unanswered.ending == "cut" or unanswered.fields[":status"] in ("502", "504")
    assert not call.ending
    skip(200)
    assert call.ending == "cut"


def test_only_an_hour_of_silence_ends_a_websocket(inside, skip):
    server = inside.serve(H1)
    near, far = upgrade(inside.client(), server)
    for writer, reader in (near, far), (far, near):
        skip(3500)
        writer.send(sent := frame(BINARY, b"still here", masked=writer is near))
        assert reader.read(len(sent)) == sent
    skip(3700)
    assert near.ending and far.ending
