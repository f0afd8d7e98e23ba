"""Bodies pass as they come, in flat memory, and end for the reader as they did for the writer."""

import hashlib
import os
import subprocess

import pytest

from harness import forbid
from inside import TOKEN, each_crossing, each_pair, each_version
from standin import Handler
from wire import H1, H2, round_trip, until

SECRET = TOKEN.encode()
MIB = 1 << 20


def start(box, inside, near, far, bound=True):
    """Gives a client, a server, and the fields that a request needs."""
    box.bind("TOKEN", TOKEN, "api.test" if bound else "other.test")
    server = inside.serve(far)
    return inside.client(near), server, inside.bearer()


@each_pair
def test_each_event_arrives_before_the_next_is_sent(box, inside, near, far):
    client, server, bearer = start(box, inside, near, far)
    call, request = client.request("/events", bearer), server.next()
    assert request.fields["authorization"] == f"Bearer {TOKEN}"
    request.begin(fields={"content-type": "text/event-stream", "echo": TOKEN})
    assert call.head()["echo"] == "[REDACTED]"
    for event in b"data: 1\n\n", b": ping\r\n\r\n", b"data: made-up\n\n":
        request.send(event)
        assert call.read(len(event)) == event
    for at in range(1, len(SECRET)):
        request.send(b"data: 2\n\n" + SECRET[:at])
        assert call.read(9) == b"data: 2\n\n"
        request.send(SECRET[at:] + b"\n\n")
        assert call.read(12) == b"[REDACTED]\n\n"
    request.send(b"last")
    request.finish()
    assert call.rest() == b"last"


@each_crossing
def test_a_scrubbed_reply_has_its_true_length_or_none(box, inside, near, far):
    client, server, bearer = start(box, inside, near, far)
    call = client.request("/", bearer)
    server.next().reply(b"key " + SECRET)
    assert (call.rest(), call.fields["content-length"]) == (b"key [REDACTED]", "14")
    call = client.request("/", bearer)
    server.next().reply((SECRET + b" ") * 50_000)
    assert call.rest() == b"[REDACTED] " * 50_000
    assert call.fields.get("content-length") in (None, "550000")


@each_crossing
@pytest.mark.parametrize("bound", [False, True], ids=["free", "bound"])
def test_a_reply_that_is_cut_is_cut_for_the_client(box, inside, near, far, bound):
    _, server, bearer = start(box, inside, near, far, bound)
    for fields in {}, {"content-length": "99"}:
        for cut in (lambda: request.cut(), lambda: request.cut(0), lambda: request.link.close(),
                    lambda: request.link.reset()):
            call, request = inside.client(near).request("/", bearer), server.next()
            request.begin(fields=fields)
            request.send(b"data: 1\n\n")
            assert call.read(9) == b"data: 1\n\n"
            cut()
            assert call.ended() == "cut"
            if near == H2:
                assert call.error, "a reset with no error is how a reply ends early"
                round_trip(call.protocol, server, fields=bearer)


@each_version
def test_a_reply_that_ends_with_its_connection_is_whole_unless_reset(inside, version):
    server = inside.serve(H1)
    for ending in "whole", "cut":
        call, link = inside.client(version).request(), server.next().link
        link.send(b"HTTP/1.1 200 OK\r\n\r\nall of it")
        assert call.read(9) == b"all of it"
        link.close() if ending == "whole" else link.reset()
        assert call.ended() == ending


def test_a_reset_that_an_upload_meets_first_still_cuts_the_reply(inside):
    server = inside.serve(H1)
    client = inside.client(H2)
    call, link = client.upload(), server.next().link
    link.send(b"HTTP/1.1 200 OK\r\n\r\nhalf of it")
    assert call.read(10) == b"half of it"
    link.listen(False)
    call.send(bytes(32 * MIB))
    backlog = None
    while backlog != (backlog := client.backlog()):  # Until the gateway's write has stalled.
        for _ in range(20):
            client.ping()
    link.reset()
    assert call.ended() == "cut"


@each_pair
def test_an_upload_that_is_cut_is_cut_for_the_server(inside, near, far):
    server = inside.serve(far)
    for fields in {}, {"content-length": "99"}:
        call, request = inside.client(near).upload("/", fields), server.next()
        call.send(b"half")
        assert request.read(4) == b"half"
        call.cut()
        assert request.ended() == "cut"
    round_trip(inside.client(near), server)


@each_pair
def test_a_client_that_leaves_stops_the_servers_stream(inside, near, far):
    server = inside.serve(far)
    call, request = inside.client(near).request(), server.next()
    request.begin()
    assert call.status() == 200
    call.cut() if near == H2 else call.link.reset()
    until(lambda: request.link.ending or request.error is not None)


@each_pair
def test_a_refusal_that_comes_before_the_body_ends_reaches_the_client(inside, near, far):
    server = inside.serve(far)
    for fields in {"expect": "100-continue"}, {}:
        call = inside.client(near).upload("/", {"content-length": str(8 * MIB), **fields})
        request = server.next()
        if not fields:
            call.send(bytes(MIB))
            request.read(1)
        request.reply(b"too large", 413)
        if far == H2:
            request.cut(0)  # How RFC 9113 8.1 asks for no more of the body.
        assert (call.status(), call.rest(), call.interim) == (413, b"too large", [])
    round_trip(inside.client(near), server)


@each_pair
def test_an_upload_is_delivered_though_its_success_came_first(inside, near, far):
    server = inside.serve(far)
    call, request = inside.client(near).upload(), server.next()
    request.reply()
    assert call.rest() == b"ok"
    call.send(body := os.urandom(MIB))
    call.finish()
    assert request.rest() == body


def test_a_held_body_is_delivered_though_its_success_came_first(box, inside):
    box.policy += forbid("big", "http:request", "context.input.body_bytes > 999999")
    server = inside.serve(H2)
    client = inside.client()
    far = round_trip(client, server).protocol
    far.granting = False
    call = client.upload()
    call.send(body := os.urandom(300_000))
    call.finish()
    (request := server.next()).reply()
    assert call.rest() == b"ok"
    far.h2.increment_flow_control_window(MIB, request.number)
    far.transmit()
    assert request.rest() == body


@each_version
def test_a_get_may_have_a_body(inside, version):
    server = inside.serve(H1)
    client = inside.client(version)
    call = client.request("/search", end=False)
    call.send(b"terms")
    call.finish()
    assert (request := server.next()).rest() == b"terms"
    request.begin()
    request.send(b"found")
    assert call.read(5) == b"found" and not request.link.ending
    request.finish()
    assert call.ended() == "whole"
    assert round_trip(client, server).link is not request.link


def test_pipelined_requests_are_answered_in_order(inside):
    server = inside.serve(H2)
    client = inside.client()
    calls = [client.request(f"/{n}") for n in range(20)]
    for _ in calls:
        request = server.next()
        request.reply(request.fields[":path"].encode())
    assert [call.rest() for call in calls] == [b"/%d" % n for n in range(20)]


@each_crossing
def test_a_large_body_passes_each_way_in_flat_memory(box, inside, near, far):
    client, server, bearer = start(box, inside, near, far)
    call, request = client.upload("/", bearer), server.next()
    request.begin()
    block = os.urandom(MIB)
    for writer, reader in (call, request), (request, call):
        for _ in range(24):
            writer.send(block)
        writer.finish()
        assert hashlib.sha256(reader.rest()).digest() == hashlib.sha256(block * 24).digest()
    inside.assert_peak_below(24)


class GitHandler(Handler):
    """Runs `git http-backend` as a CGI program."""

    def answer(self):
        path, _, query = self.path.partition("?")
        self.server.requests.append(self.headers)
        done = subprocess.run(["git", "http-backend"], input=self.read_body(), check=True,
                              stdout=subprocess.PIPE, env={
            **self.server.env, "REQUEST_METHOD": self.command, "PATH_INFO": path,
            "QUERY_STRING": query, "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", "")})
        fields, _, body = done.stdout.partition(b"\r\n\r\n")
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n" % len(body))
        self.wfile.write(fields + b"\r\n\r\n")
        self.wfile.write(body)

    do_GET = do_POST = answer


def test_git_pushes_and_clones_150_megabytes(box, inside, serve):
    box.write("~/.gitconfig", "[core]\ncompression = 0\nbigFileThreshold = 1m\nfsync = none\n"
              "[user]\nname = Ada\nemail = ada@example.test\n[init]\ndefaultBranch = main\n")
    with box.write("source/big", "").open("wb") as file:
        file.writelines([os.urandom(1_000_000)] * 150)
    box.outside(f"git init -q --bare {box.root}/served.git; cd source; git init -q;"
                "git add big; git commit -qm big")
    server = serve(box, "git.test")
    server.RequestHandlerClass = GitHandler
    server.env = {**box.env, "GIT_PROJECT_ROOT": box.root, "GIT_HTTP_EXPORT_ALL": "1",
                  "REMOTE_USER": "ada"}
    box.bind("TOKEN", TOKEN, "git.test", extra='secret.inject = "always"')
    inside.output("git -C source push -q https://git.test/served.git main")
    inside.output("git clone -q --bare https://git.test/served.git copy.git")
    # A clone names each object by the checksum of what arrived, and fails if one is missing.
    assert box.outside("git -C copy.git rev-parse main:big") == box.outside(
        "git -C source rev-parse main:big")
    assert {fields["Authorization"] for fields in server.requests} == {f"Bearer {TOKEN}"}
    assert any(fields["Transfer-Encoding"] == "chunked" for fields in server.requests)
    inside.assert_peak_below(24)
