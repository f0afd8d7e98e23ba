"""A WebSocket is decided as a request, passes intact, and shows no secret."""

import asyncio
import os
import threading
import time

import pytest
import websockets

from harness import PATIENCE, forbid
from inside import TOKEN
from websocket_peers import (ACCEPT, BINARY, CLOSE, CONTINUATION, OFFER, PING, TEXT, frame,
                             messages, upgrade)
from wire import H1, H2, round_trip, until

SECRET = TOKEN.encode()
SMUGGLED = b"GET /admin HTTP/1.1\r\nHost: api.test\r\n\r\n"
NO_ADMIN = forbid("no_admin", "http:request", 'context.input.path == "/admin"')
free_or_bound = pytest.mark.parametrize("bound", [False, True], ids=["free", "bound"])

LIBRARY_CLIENT = """
import asyncio, os, websockets
async def main():
    bearer = {"Authorization": "Bearer " + os.environ["TOKEN"]}
    async with websockets.connect("wss://api.test/echo", extra_headers=bearer, max_size=None,
                                  subprotocols=["chat"]) as link:
        for message in "h\\u00e9llo", "", bytes(range(256)), os.urandom(1 << 20), "a" * (1 << 20):
            await link.send(message)
            assert await link.recv() == message
        await link.send(["in ", "three ", "parts"])
        assert await link.recv() == "in three parts"
        await (await link.ping(b"anyone"))
    print(link.subprotocol, len(link.extensions), link.close_code)
asyncio.run(main())
"""


def bind(box, bound=True):
    box.bind("TOKEN", TOKEN, "api.test" if bound else "other.test")


@pytest.fixture
def echo(box, authority):
    """The websockets library as a server. Gives the Authorization of each connection."""
    async def answer(link):
        seen.append(link.request_headers["Authorization"])
        async for message in link:
            await link.send(message)

    async def start():
        context = authority.server_context(["api.test"])
        context.set_alpn_protocols([H2, H1])  # As real servers do, though it needs HTTP/1.1.
        return await websockets.serve(answer, "127.0.0.1", 0, ssl=context, max_size=None,
                                      subprotocols=["chat"])

    seen, loop = [], asyncio.new_event_loop()
    server = loop.run_until_complete(start())
    box.hosts["api.test"] = "%s:%d" % server.sockets[0].getsockname()
    thread = threading.Thread(target=loop.run_until_complete, args=(server.wait_closed(),))
    thread.start()
    yield seen
    loop.call_soon_threadsafe(server.close)
    thread.join()
    loop.close()


@free_or_bound
def test_a_library_talks_to_a_library(box, echo, bound):
    bind(box, bound)
    shown = box.output('exec /usr/bin/python3 -c "$0"', LIBRARY_CLIENT)
    assert shown == f"chat {0 if bound else 1} 1000\n"  # Compression is the one extension.
    assert [value == f"Bearer {TOKEN}" for value in echo] == [bound]


@pytest.mark.parametrize("tls, proxy, bound", [
    (True, False, False), (True, True, True), (False, False, False), (False, True, False)])
def test_messages_pass_intact_from_the_first_write(box, inside, tls, proxy, bound):
    bind(box, bound)
    server = inside.serve(H1, tls=tls)
    near, far = upgrade(inside.client(tls=tls, proxy=proxy), server, inside.bearer(),
                        early=frame(TEXT, b"welcome"))
    heard = messages(near)
    assert next(heard) == (TEXT, b"welcome")
    for size in 0, 125, 126, 65535, 65536, 1 << 20:
        data = os.urandom(size)
        near.send(sent := frame(BINARY, data, masked=True))
        assert far.read(len(sent)) == sent
        far.send(frame(BINARY, data))
        assert next(heard) == (BINARY, data)
    far.send(frame(CLOSE, b"\x03\xe8bye"))
    far.flush()
    far.close()
    assert list(heard) == [(CLOSE, b"\x03\xe8bye")]


def test_a_server_that_closes_in_good_order_is_seen_to(inside):
    server = inside.serve(H1)
    near, far = upgrade(inside.client(), server)
    far.close_tls()
    assert near.ended() == "closed"


def test_a_client_that_leaves_closes_the_servers_end(inside):
    server = inside.serve(H1)
    near, far = upgrade(inside.client(), server)
    near.send(last := frame(CLOSE, b"\x03\xe8", masked=True))
    near.flush()
    near.close()
    assert far.ended() and far.received == last
    assert round_trip(inside.client(), server).link is not far


def test_an_upgrade_is_decided_and_recorded_as_a_request(box, inside):
    box.policy += NO_ADMIN + forbid("one_socket", "http:request", """temporal {
        formerly within 1h Box::Action::"http:request"::response{ output.status: 101 } }""")
    server = inside.serve(H1)
    refused = inside.client().request("/admin", OFFER)
    assert refused.status() == 403 and b"[policy: no_admin]" in refused.rest()
    upgrade(inside.client(), server)
    assert b"[policy: one_socket]" in inside.client().request("/second", OFFER).rest()
    assert server.paths() == ["/socket"]


def test_a_declined_upgrade_opens_no_tunnel(box, inside):
    box.policy += NO_ADMIN
    server = inside.serve(H1)
    client = inside.client()
    call, behind = client.request("/socket", OFFER), client.request("/admin")
    server.next().reply(b"no", 426)
    assert (call.status(), call.rest()) == (426, b"no")
    assert behind.status() in (403, None)
    round_trip(inside.client(), server)
    assert server.paths() == ["/socket", "/good"]


@pytest.mark.parametrize("method, fields", [
    ("GET", {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": ""}),
    ("GET", {"connection": "Upgrade", "upgrade": "TLS/1.2"}),
    ("POST", OFFER),
    ("GET", {}),
], ids=["h2c", "tls", "post", "unasked"])
def test_no_other_upgrade_is_passed_on_or_accepted(inside, method, fields):
    server = inside.serve(H1)
    call = inside.client().request("/", fields, method)
    request = server.next()
    assert not {"upgrade", "http2-settings"} & set(request.fields)
    request.begin(101, ACCEPT)
    assert call.status() == 502
    call.link.send(SMUGGLED[:-2])
    assert request.link.ended() and request.link.received == b""


def test_a_switch_to_another_protocol_than_was_offered_is_refused(inside):
    server = inside.serve(H1)
    call = inside.client().request("/", {**OFFER, "upgrade": "websocket"})
    server.next().begin(101, {**ACCEPT, "upgrade": "h2c"})
    assert call.status() == 502


@pytest.fixture
def bound_socket(box, inside):
    bind(box)
    server = inside.serve(H1)
    offer = {**inside.bearer(), "sec-websocket-extensions": "permessage-deflate"}
    links = upgrade(inside.client(), server, offer, early=frame(TEXT, b"hello " + SECRET))
    assert server.requests[0].fields["authorization"] == f"Bearer {TOKEN}"
    assert "sec-websocket-extensions" not in server.requests[0].fields
    heard = messages(links[0])
    assert next(heard) == (TEXT, b"hello [REDACTED]")
    return heard, links[1]


def test_a_secret_is_scrubbed_wherever_frames_divide_it(bound_socket):
    heard, far = bound_socket
    for at in range(len(SECRET) + 1):
        far.send(frame(TEXT, b"<" + SECRET[:at], last=False) + frame(PING, b"between"))
        assert next(heard) == (PING, b"between")
        far.send(frame(CONTINUATION, b"", last=False) + frame(CONTINUATION, SECRET[at:] + b">"))
        assert next(heard) == (TEXT, b"<[REDACTED]>")
    far.send(frame(BINARY, b"", last=False)
             + b"".join(frame(CONTINUATION, bytes([byte]), last=False) for byte in SECRET)
             + frame(CONTINUATION, b""))
    assert next(heard) == (BINARY, b"[REDACTED]")
    far.send(frame(BINARY, (SECRET + b"\xff") * 40_000))
    assert next(heard) == (BINARY, b"[REDACTED]\xff" * 40_000)
    far.send(frame(PING, SECRET) + frame(CLOSE, b"\x03\xf0" + SECRET))
    assert [next(heard), next(heard)] == [(PING, b"[REDACTED]"), (CLOSE, b"\x03\xf0[REDACTED]")]


def test_a_frame_may_arrive_a_byte_at_a_time(bound_socket):
    heard, far = bound_socket
    for byte in frame(TEXT, b" " * 126 + SECRET):
        far.send(bytes([byte]))
        far.flush()
    assert next(heard) == (TEXT, b" " * 126 + b"[REDACTED]")


@pytest.mark.parametrize("bad", [
    frame(TEXT, SECRET, masked=True),
    frame(0x40 | TEXT, SECRET),
    frame(CONTINUATION, SECRET),
    frame(TEXT, SECRET[:9], last=False) + frame(TEXT, SECRET[9:]),
    frame(PING, SECRET * 9),
], ids=["masked", "compressed", "orphan", "unfinished", "long-ping"])
def test_a_frame_that_cannot_be_scrubbed_ends_the_socket(bound_socket, bad):
    heard, far = bound_socket
    far.send(bad)
    assert [(kind, data) for kind, data in heard if kind != CLOSE] == []


@pytest.mark.parametrize("odd", [frame(3, SECRET), b"\x82\x7f" + b"\xff" * 8 + SECRET + b" "],
                         ids=["unknown", "endless"])
def test_an_odd_frame_shows_no_secret(bound_socket, odd):
    heard, far = bound_socket
    far.send(odd)
    far.flush()
    far.close()
    assert not any(SECRET in data for _, data in heard)


def test_a_bound_host_may_not_choose_compression_unasked(box, inside):
    bind(box)
    server = inside.serve(H1)
    call = inside.client().request("/", {**OFFER, **inside.bearer()})
    request = server.next()
    request.begin(101, {**ACCEPT, "sec-websocket-extensions": "permessage-deflate"})
    request.link.send(frame(0x40 | TEXT, b"packed"))
    until(lambda: call.ending or call.link.ending)
    assert b"packed" not in call.link.received + call.body


def test_what_is_written_just_before_the_exit_arrives(box, inside):
    far = inside.serve(H1, tls=False)
    head = "".join(f"{name}: {value}\r\n" for name, value in OFFER.items())
    sent = frame(BINARY, bytes(1 << 16), masked=True) * 200
    box.write("frames", sent)
    with box.start("""exec 3<>/dev/tcp/api.test/80; printf %s "$0" >&3
            while read -r line <&3 && [ "$line" != $'\\r' ]; do :; done; cat frames >&3""",
                   f"GET /socket HTTP/1.1\r\nHost: api.test\r\n{head}\r\n") as running:
        (request := far.next()).begin(101, ACCEPT)
        request.link.flush()
        request.link.listen(False)
        request.link.handle.settimeout(PATIENCE)
        count = 0
        while data := request.link.handle.recv(1 << 16):
            count += len(data)
            time.sleep(0.001)
        assert count == len(sent) and running.wait(PATIENCE) == 0
