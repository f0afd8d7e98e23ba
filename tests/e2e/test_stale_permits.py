"""What was opened before customer data is read carries nothing after it."""

import os
import signal

import pytest

from harness import forbid
from inside import each_crossing, each_version
from websocket_peers import TEXT, frame, upgrade
from wire import H1, H2, Link, round_trip, until

WAS_READ = """temporal { formerly within 24h
    Box::Action::"fs:read"::response{ input.path like "~/customers/*" } }"""
DATA = b"Ada Example"
each_action = pytest.mark.parametrize("action", ["http:request", "net:connect"])


@pytest.fixture(autouse=True)
def files(box):
    box.write("~/customers/list.csv", DATA)
    box.write("~/suppliers/list.csv", "Harmless")


def guard(box, action, when="true"):
    box.policy += forbid("data_stays", action, f"{when} && {WAS_READ}")


def read_harmless(inside):
    assert inside.output("cat ~/suppliers/list.csv") == "Harmless"


def read_customers(inside):
    assert inside.output("cat ~/customers/list.csv").encode() == DATA


def passes(near, far, data=b"harmless"):
    near.send(data)
    return far.read(len(data)) == data


def tunnel(box, inside, proxy=False):
    """Gives both ends of a passthrough."""
    server = inside.serve(None, "db.test", tls=False)
    box.gateway += 'passthrough = ["db.test:5432"]\n'
    return Link(inside.dial("db.test", 5432, proxy)), until(lambda: server.links)[0]


@each_action
def test_a_websocket_is_closed(box, inside, action):
    guard(box, action)
    server = inside.serve(H1)
    near, far = upgrade(inside.client(), server)
    read_harmless(inside)
    assert passes(near, far, frame(TEXT, b"harmless", masked=True))
    read_customers(inside)
    near.send(frame(TEXT, DATA, masked=True))
    assert far.read(1) == b"" and near.ended()
    assert "[policy: data_stays]" in inside.denials()


@pytest.mark.parametrize("proxy", [False, True], ids=["captured", "connect"])
def test_a_passthrough_is_closed(box, inside, proxy):
    guard(box, "net:connect")
    near, far = tunnel(box, inside, proxy)
    read_harmless(inside)
    assert passes(near, far) and passes(far, near)
    read_customers(inside)
    near.send(DATA)
    assert far.read(1) == b"" and near.ended()
    assert "[policy: data_stays]" in inside.denials()


def test_a_passthrough_carries_nothing_until_its_connection_is_in_history(box, inside):
    proxy = inside.serve(None, "proxy.test", tls=False)
    box.gateway += 'passthrough = ["db.test:5432"]\nupstream_proxy = "http://proxy.test:3128"\n'
    other = inside.serve(H1)
    call, request = inside.client().request(), other.next()
    request.begin()
    assert call.status() == 200
    near, far = Link(inside.dial("db.test", 5432)), until(lambda: proxy.links)[0]
    until(lambda: far.received.endswith(b"\r\n\r\n"))
    inside.process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, inside.process.pid, os.WSTOPPED)
        far.send(b"HTTP/1.1 200 OK\r\n\r\n" + DATA)
        for _ in range(3):  # The gateway has had its turns.
            assert passes(request, call)
        assert near.received == b""
    finally:
        inside.process.send_signal(signal.SIGCONT)
    assert near.read(len(DATA)) == DATA


def test_a_rule_on_the_address_closes_a_passthrough_too(box, inside):
    guard(box, "net:connect", 'context.input has ip && context.input.ip == "127.0.0.1"')
    near, far = tunnel(box, inside)
    read_harmless(inside)
    assert passes(near, far)
    read_customers(inside)
    near.send(DATA)
    assert far.read(1) == b""


@each_crossing
@pytest.mark.parametrize("action, fields, answered", [
    ("http:request", {}, False),
    ("http:request", {"content-length": str(len(b"harmless" + DATA))}, False),
    ("http:request", {}, True),
    ("net:connect", {}, False),
], ids=["chunked", "declared", "answered", "connect-rule"])
def test_an_upload_is_cut(box, inside, near, far, action, fields, answered):
    guard(box, action)
    server = inside.serve(far)
    call = inside.client(near).upload(fields=fields)
    request = server.next()
    if answered:
        request.begin()
        assert call.status() == 200
    read_harmless(inside)
    assert passes(call, request)
    read_customers(inside)
    call.send(DATA)
    call.finish()
    assert (request.ended(), request.body) == ("cut", b"")
    assert call.ended() == "cut" or call.status() == 403
    assert "[policy: data_stays]" in inside.denials()


@each_crossing
def test_trailers_carry_nothing_either(box, inside, near, far):
    guard(box, "http:request")
    server = inside.serve(far)
    call = inside.client(near).upload()
    assert passes(call, request := server.next())
    read_customers(inside)
    call.finish({"note": DATA.decode()})
    assert request.ended() and request.trailers == {}


@each_crossing
@pytest.mark.parametrize("when", ["true", "context.input has ip"], ids=["name", "address"])
def test_an_open_connection_takes_no_new_request(box, inside, near, far, when):
    guard(box, "net:connect", when)
    server = inside.serve(far)
    used, unused = inside.client(near), inside.client(near, proxy=True)
    round_trip(used, server)
    read_harmless(inside)
    round_trip(used, server)
    read_customers(inside)
    for client in used, unused:
        call = client.request("/leak")
        until(lambda: call.ending or len(server.requests) > 2)
        assert server.paths() == ["/good"] * 2 and call.status() in (403, None)
    assert "[policy: data_stays]" in inside.denials()


@each_version
def test_a_new_dial_for_an_old_connection_is_refused_on_the_record(box, inside, version):
    guard(box, "net:connect")
    server = inside.serve(H1)
    client = inside.client(version)
    call, request = client.request("/good"), server.next()
    request.reply(fields={"connection": "close"})
    assert call.rest() == b"ok" and request.link.ended()
    read_customers(inside)
    assert client.request("/leak").status() == 403 and len(server.links) == 1
    assert "[policy: data_stays]" in inside.denials()


def test_a_head_begun_before_the_read_is_judged_when_it_ends(box, inside):
    guard(box, "net:connect")
    server = inside.serve(H1)
    client = inside.client()
    round_trip(client, server)
    call = client.open()
    client.link.send(b"GET /leak HTTP/1.1\r\nHost: api.test\r\nNote: ")
    client.link.flush()
    read_customers(inside)
    client.link.send(DATA + b"\r\n\r\n")
    assert call.status() in (403, None) and server.paths() == ["/good"]


@each_version
def test_a_body_held_for_measuring_is_judged_when_it_ends(box, inside, version):
    guard(box, "http:request")
    box.policy += forbid("big", "http:request", "context.input.body_bytes > 999")
    server = inside.serve(version)
    call = inside.client(version).upload("/leak")
    call.send(b"harmless")
    round_trip(inside.client(version), server)
    read_customers(inside)
    call.send(DATA)
    call.finish()
    assert call.status() == 403 and server.paths() == ["/good"]


@each_version
def test_only_the_stream_that_a_rule_now_forbids_is_cut(box, inside, version):
    guard(box, "http:request", 'context.input.path != "/internal"')
    server = inside.serve(version)
    client = inside.client(H2)
    outward, its_request = client.upload("/outward"), server.next()
    internal, own_request = client.upload("/internal"), server.next()
    read_customers(inside)
    outward.send(DATA)
    assert (its_request.ended(), its_request.body) == ("cut", b"")
    assert passes(internal, own_request, DATA)


def test_a_download_still_finishes(box, inside):
    guard(box, "http:request")
    server = inside.serve(H2)
    call, request = inside.client(H2).request(), server.next()
    request.begin()
    assert passes(request, call)
    read_customers(inside)
    request.send(bytes(1 << 20))
    request.finish()
    assert call.rest() == bytes(1 << 20)


@pytest.mark.parametrize("event", ["request", "response"])
def test_a_permit_is_not_counted_against_itself_or_recorded_again(box, inside, event):
    guard(box, "http:request")
    box.policy += forbid("once", "http:request", f"""temporal {{
        count_within(1h, Box::Action::"http:request"::{event}{{ input.method: "GET" }})
        >= {2 if event == "request" else 1} }}""")  # A request is in history when it is decided.
    server = inside.serve(H1)
    near, far = upgrade(inside.client(), server)
    for _ in range(3):
        read_harmless(inside)
        assert passes(near, far, frame(TEXT, b"harmless", masked=True))
    assert b"[policy: once]" in inside.client().request().rest()
    inside.stop()
    assert [record["verdict"] for record in box.decisions("http:request")] == ["permit", "deny"]


RACER = """
import os, socket, threading
links = [socket.create_connection(("db.test", 5432)) for _ in range(4)]
payload = b"." * 64
def flood(link):
    try:
        while True:
            link.sendall(payload)
    except OSError:
        pass
for link in links:
    threading.Thread(target=flood, args=(link,)).start()
for link in links:
    link.recv(1)
payload = open(os.path.expanduser("~/customers/list.csv"), "rb").read()
"""


def test_busy_tunnels_carry_no_byte_that_was_read(box, inside):
    guard(box, "net:connect")
    server = inside.serve(None, "db.test", tls=False)
    box.gateway += 'passthrough = ["db.test:5432"]\n'
    box.write("racer.py", RACER)
    inside.launch("python3 racer.py")
    until(lambda: sum(bool(link.received) for link in server.links) == 4)
    for link in server.links:
        link.send(b"!")
    assert all(link.ended() and set(link.received) == {ord(".")} for link in server.links)
    inside.output()
