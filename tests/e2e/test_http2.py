"""Either version of HTTP reaches either, and each stream is judged on its own."""

import os
import struct

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes

from harness import forbid
from inside import TOKEN, each_crossing, each_pair, each_version
from wire import H1, H2, round_trip, until

NO_ADMIN = forbid("no_admin", "http:request", 'context.input.path == "/admin"')
SMUGGLED = "GET /admin HTTP/1.1\r\nHost: api.test\r\n\r\n"
GOAWAY = 7


def head(*more, **changes):
    """The pairs of a request. `changes` replace pseudo-fields, and None drops one."""
    pseudo = dict(method="GET", scheme="https", authority="api.test", path="/bad") | changes
    return [(f":{name}", value) for name, value in pseudo.items() if value is not None] + [*more]


@each_pair
def test_requests_and_replies_pass_unchanged(inside, near, far):
    server = inside.serve(far)
    client, body = inside.client(near), os.urandom(300_000)
    for declared in {"content-length": str(len(body))}, {}:
        call = client.upload("/a%2fb?q=1", {"x-mine": "One  two", "x-empty": "", **declared})
        call.send(body)
        call.finish()
        request = server.next()
        assert request.rest() == body
        assert {":method": "POST", ":authority": "api.test", ":path": "/a%2fb?q=1", "x-empty": "",
                "x-mine": "One  two", **declared}.items() <= request.fields.items()
        request.begin(201, {"x-yours": "Three", **declared})
        request.send(body[::-1])
        request.finish()
        assert call.rest() == body[::-1]
        assert {":status": "201", "x-yours": "Three", **declared}.items() <= call.fields.items()
    for method, status in ("HEAD", "200"), ("GET", "304"), ("DELETE", "204"):
        call = client.request(method=method)
        request = server.next()
        assert request.rest() == b"" and "transfer-encoding" not in request.fields
        length = {"content-length": "9"} if method == "HEAD" else {}
        request.send_head({":status": status, **length}, end=True)
        assert call.rest() == b"" and {":status": status, **length}.items() <= call.fields.items()
    assert len(server.links) == 1


@pytest.mark.parametrize("proxy", [False, True], ids=["captured", "connect"])
@pytest.mark.parametrize("tls", [False, True], ids=["clear", "tls"])
def test_http2_is_judged_however_it_arrives(box, inside, proxy, tls):
    box.policy += NO_ADMIN
    server = inside.serve(H2, tls=tls)
    client = inside.client(H2, tls=tls, proxy=proxy)
    assert client.request("/admin").status() == 403
    assert round_trip(client, server).fields[":scheme"] == ("https" if tls else "http")
    assert server.paths() == ["/good"]


NODE = """node -e 'const link = http2.connect("https://api.test");
link.request({":path": "/x"}).on("end", () => link.close()).pipe(process.stdout)'"""


@each_version
@pytest.mark.parametrize("command", [
    "curl -sS --http2 -w '%{stderr}%{http_version}' https://api.test/x 2>v && grep -qx 2 v",
    "nghttp https://api.test/x", NODE], ids=["curl", "nghttp", "node"])
def test_real_clients_speak_http2(inside, command, version):
    server = inside.serve(version)
    inside.launch(command)
    server.next().reply(b"hello " * 20_000)
    assert inside.output() == "hello " * 20_000 and server.paths() == ["/x"]


@each_version
def test_rules_and_credentials_apply_to_each_stream(box, inside, version):
    box.policy += NO_ADMIN
    box.bind("TOKEN", TOKEN, "api.test/bound")
    server = inside.serve(version)
    client, bearer = inside.client(H2), inside.bearer()
    bound, barred, free = (client.request(path, bearer) for path in ("/bound", "/admin", "/free"))
    bare = client.request("/bound")
    seen = {request.fields[":path"]: request for request in (server.next(), server.next())}
    assert b"[policy: no_admin]" in barred.rest()
    assert (barred.status(), bare.status()) == (403, 403)
    assert barred.fields["x-strands-box-egress"] == "refused"
    assert seen["/bound"].fields["authorization"] == f"Bearer {TOKEN}"
    assert seen["/free"].fields["authorization"] == bearer["authorization"]
    for path, call in ("/free", free), ("/bound", bound):
        seen[path].reply(path.encode())
        assert call.rest() == path.encode()
    assert len(server.requests) == 2


def test_a_refused_upload_leaves_its_connection_fit_for_the_next(box, inside):
    box.policy += NO_ADMIN
    server = inside.serve(H2)
    client = inside.client(H2)
    refused, call = client.upload("/admin"), client.upload("/good")
    for each in refused, call:
        each.send(bytes(1 << 20))
        each.finish()
    assert b"[policy: no_admin]" in refused.rest()
    assert server.next().rest() == bytes(1 << 20) and server.paths() == ["/good"]
    until(lambda: not client.backlog())


@each_pair
def test_a_call_is_full_duplex_and_has_trailers_both_ways(box, inside, near, far):
    box.bind("TOKEN", TOKEN, "api.test")
    server = inside.serve(far)
    call = inside.client(near).upload("/Chat", {"te": "trailers", **inside.bearer()})
    request = server.next()
    assert request.fields["te"] == "trailers"
    request.begin()
    assert call.status() == 200
    for message in b"one\n", b"two\n":
        call.send(message)
        assert request.read(4) == message
        request.send(message.upper())
        assert call.read(4) == message.upper()
    call.finish({"checksum": "abc"})
    assert (request.rest(), request.trailers) == (b"", {"checksum": "abc"})
    request.finish({"grpc-status": "16", "grpc-message": f"bad key {TOKEN}"})
    assert (call.rest(), call.trailers) == (b"", {"grpc-status": "16",
                                                  "grpc-message": "bad key [REDACTED]"})


@pytest.mark.parametrize("bound", [False, True], ids=["free", "bound"])
def test_a_binary_message_and_a_reply_that_is_only_a_head_pass_as_grpc_needs(box, inside, bound):
    box.bind("TOKEN", TOKEN, "api.test" if bound else "other.test")
    server = inside.serve(H2)
    client, fields = inside.client(H2), {"content-type": "application/grpc"}
    call = client.upload("/Missing", {**fields, **inside.bearer()})
    server.next().send_head({":status": "200", **fields, "grpc-status": "12"}, end=True)
    assert call.head()["grpc-status"] == "12" and call.ending == "whole"
    call = client.upload("/Watch", {**fields, **inside.bearer()})
    request = server.next()
    request.begin(fields=fields)
    request.send(message := b"\0\0\0\0\7\n\5hello")
    assert call.read(len(message)) == message


def test_a_grpc_message_keeps_its_length_and_shows_no_secret(box, inside):
    box.bind("TOKEN", TOKEN, "api.test")
    server = inside.serve(H2)
    client, fields = inside.client(H2), {"content-type": "application/grpc+proto"}
    call, request = client.upload("/Watch", {**fields, **inside.bearer()}), server.next()
    request.begin(fields=fields)
    message = struct.pack(">BI", 0, len(TOKEN) + 4) + f"<<{TOKEN}>>".encode()
    for at in range(1, len(message)):
        request.send(message[:at])
        request.protocol.ping()
        request.send(message[at:])
        shown = call.read(len(message))
        assert shown.startswith(message[:7] + b"[REDACTED]") and shown.endswith(b">>")
        assert TOKEN[-6:].encode() not in shown
    call, request = client.upload("/Packed", {**fields, **inside.bearer()}), server.next()
    request.begin(fields={**fields, "grpc-encoding": "gzip"})
    assert call.status() == 403


def test_a_grpc_stream_is_cut_where_no_message_begins(box, inside):
    box.bind("TOKEN", TOKEN, "api.test")
    server, fields = inside.serve(H2), {"content-type": "application/grpc"}
    call, request = inside.client(H2).upload("/", {**fields, **inside.bearer()}), server.next()
    request.begin(fields=fields)
    request.send(first := b"\0\0\0\0\5" + TOKEN[:5].encode())
    assert call.read(len(first)) == first
    request.send(TOKEN[5:].encode())
    request.finish()
    assert (call.ended(), call.body) == ("cut", b"")


@pytest.mark.parametrize("version, method, kind", [
    (H1, "POST", "application/grpc"), (H2, "GET", "application/grpc"), (H2, "POST", "text/plain")])
def test_what_only_claims_to_be_grpc_is_scrubbed_as_text(box, inside, version, method, kind):
    box.bind("TOKEN", TOKEN, "api.test")
    server = inside.serve(version)
    call = inside.client(H2).request("/", {"content-type": kind, **inside.bearer()}, method)
    request = server.next()
    request.begin(fields={"content-type": "application/grpc"})
    request.send(b"\0\0\0\0\5" + TOKEN[:5].encode())
    assert call.read(5) == b"\0\0\0\0\5"
    request.send(TOKEN[5:].encode())
    request.finish()
    assert call.rest() == b"[REDACTED]"


def test_trailers_after_a_declared_length_reach_an_http2_peer(inside):
    server = inside.serve(H2)
    call = inside.client(H2).upload(fields={"content-length": "2", "te": "trailers"})
    call.send(b"up")
    call.finish({"sum": "1"})
    request = server.next()
    assert (request.rest(), request.trailers) == (b"up", {"sum": "1"})
    request.begin(fields={"content-length": "4"})
    request.send(b"down")
    request.finish({"sum": "2"})
    assert (call.rest(), call.trailers) == (b"down", {"sum": "2"})


@each_crossing
def test_trailers_cannot_change_what_was_judged(inside, near, far):
    server = inside.serve(far)
    call = inside.client(near).upload("/bad")
    call.send(b"x")
    request = server.next()
    call.finish({"host": "other.test", "content-length": "0", "kept": "1"})
    assert request.ended() == "cut" or request.trailers == {"kept": "1"}


@each_pair
def test_interim_replies_pass_and_are_scrubbed(box, inside, near, far):
    box.bind("TOKEN", TOKEN, "api.test")
    server = inside.serve(far)
    call = inside.client(near).upload(
        fields={"expect": "100-continue", "content-length": "4", **inside.bearer()})
    request = server.next()
    assert request.fields["expect"] == "100-continue"
    request.begin(100)
    until(lambda: call.interim)
    call.send(b"body")
    call.finish()
    assert request.rest() == b"body"
    request.begin(103, {"link": f"</a?key={TOKEN}>"})
    until(lambda: len(call.interim) > 1)
    request.reply()
    assert call.rest() == b"ok"
    assert call.interim == [{":status": "100"}, {":status": "103", "link": "</a?key=[REDACTED]>"}]


def test_fields_are_translated_between_versions(inside):
    old, new = inside.serve(H1), inside.serve(H2, "new.test")
    call = inside.client(H2).open()
    call.send_head(head(("cookie", "a=1"), ("x", "y"), ("cookie", "b=2"), path="/"), end=True)
    request = old.next()
    assert request.fields["cookie"] == "a=1; b=2"
    request.reply(fields={"Mixed-Case": "Kept", "Connection": "keep-alive, hop", "Hop": "1",
                          "Keep-Alive": "timeout=5", "Upgrade": "h2c"})
    assert call.head() == {":status": "200", "content-length": "2", "mixed-case": "Kept"}
    request = round_trip(inside.client(H1, "new.test"), new, "/", {
        "Mixed-Case": "Kept", "Connection": "hop", "Hop": "1", "TE": "gzip", "Keep-Alive": "5"})
    assert request.fields == {**dict(head(authority="new.test", path="/")), "mixed-case": "Kept"}


DOUBTFUL = {
    "another authority": head(authority="other.test"),
    "another port": head(authority="api.test:8443"),
    "a user in the authority": head(authority="other.test@api.test"),
    "another host": head(("host", "other.test")),
    "only the host right": head(("host", "api.test"), authority="other.test"),
    "two hosts": head(("host", "api.test"), ("host", "other.test"), authority=None),
    "no authority": head(authority=None),
    "two authorities": head((":authority", "other.test")),
    "two paths": head((":path", "/admin")),
    "no path": head(path=None),
    "an empty path": head(path=""),
    "a relative path": head(path="admin"),
    "a URL as the path": head(path="https://other.test/admin"),
    "a relative path in an odd scheme": head(scheme="x", path="admin"),
    "a space in the path": head(path="/admin HTTP/1.1"),
    "a tab in the path": head(path="/admin\tx"),
    "a line in the path": head(path="/ HTTP/1.1\r\n\r\n" + SMUGGLED),
    "a NUL in the path": head(path="/admin\0x"),
    "a fragment": head(path="/admin#x"),
    "dots": head(path="/x/../admin"),
    "escapes": head(path="/x/%2e%2E/%61dmin"),
    "dots beside an escaped slash": head(path="/x/..%2fadmin"),
    "a path in the method": head(method="GET /admin"),
    "a lower-case method": head(method="get"),
    "CR LF in a value": head(("x", "1\r\n\r\n" + SMUGGLED)),
    "LF in a value": head(("x", "1\nhost: other.test")),
    "CR in a value": head(("x", "1\rhost: other.test")),
    "NUL in a value": head(("x", "1\0")),
    "a line in a name": head(("x: 1\r\nhost", "other.test")),
    "a space in a name": head(("transfer-encoding ", "chunked")),
    "an upper-case name": head(("Transfer-Encoding", "chunked")),
    "chunks": head(("transfer-encoding", "chunked")),
    "an upgrade": head(("connection", "upgrade"), ("upgrade", "websocket")),
    "a length and no body": head(("content-length", "5")),
    "two lengths": head(("content-length", "0"), ("content-length", "5")),
    "a signed length": head(("content-length", "+0")),
    "a tunnel": head(method="CONNECT", scheme=None, path=None),
    "an extended tunnel": head((":protocol", "websocket"), method="CONNECT"),
}


@each_version
def test_a_doubtful_stream_reaches_no_server(box, inside, version):
    box.policy += NO_ADMIN
    server, other = inside.serve(version), inside.serve(version, "other.test")
    for name, pairs in DOUBTFUL.items():
        call = inside.client(H2).open()
        call.send_head(pairs, end=True)
        until(lambda: call.ending or server.requests)
        assert not server.requests, (name, server.requests[0].fields)
        assert call.status() in (None, 400, 403, 405, 501), name
    round_trip(inside.client(H2), server)
    assert server.paths() == ["/good"] and other.links == []


@each_version
def test_harmless_spellings_reach_the_server_as_they_were_judged(inside, version):
    server = inside.serve(version)
    client = inside.client(H2)
    for pairs in (head(path="/x/../%61"), head(("host", "api.test"), path="/a"),
                  head(("host", "api.test"), authority=None, path="/a"),
                  head(authority="API.test:443", path="/a")):
        call = client.open()
        call.send_head(pairs, end=True)
        request = server.next()
        assert request.fields[":path"] == "/a"
        assert request.fields[":authority"].lower() in ("api.test", "api.test:443")
        request.reply()
        assert call.rest() == b"ok"


@pytest.mark.parametrize("proxy", [False, True], ids=["captured", "connect"])
def test_a_server_name_that_differs_from_the_authority_is_refused(inside, proxy):
    server, other = inside.serve(H2), inside.serve(H2, "other.test")
    client = inside.client(H2, proxy=proxy, server_name="other.test")
    for authority in "api.test", "other.test":
        call = client.request("/bad", {":authority": authority})
        assert call.status() == 403 and b"authority" in call.rest()
    round_trip(inside.client(H2, proxy=proxy), server)
    assert server.paths() == ["/good"] and other.requests == []


@each_version
@pytest.mark.parametrize("declared, parts", [
    (0, [SMUGGLED]), (2, ["ab" + SMUGGLED]), (2, ["a", "b" + SMUGGLED]), (99, ["a", "b"]),
    ("2 ", ["ab" + SMUGGLED]),
], ids=["none", "longer", "longer-later", "shorter", "padded"])
def test_a_length_that_lies_smuggles_nothing(inside, version, declared, parts):
    server = inside.serve(version)
    client = inside.client(H2)
    round_trip(client, server, "/before")
    call = client.upload("/bad", {"content-length": str(declared)})
    for part in parts[:-1]:
        call.send(part.encode())
        assert server.next().read(len(part)) == part.encode()
    call.send(parts[-1].encode())
    call.finish()
    assert call.status() in (None, 400)
    round_trip(inside.client(H2), server)
    assert [path for path in server.paths() if path != "/bad"] == ["/before", "/good"]
    for request in server.requests[1:-1]:
        assert b"admin" not in request.body and (not declared or request.ended() == "cut")


def test_an_escaped_method_override_does_not_skip_a_field(box, inside):
    box.tables += ('[gateway.fields.amount]\ndestinations = ["api.test/charge"]\nmethod = "PUT"\n'
                   'type = "Long"\nfrom = "query.amount"\n')
    server = inside.serve(H2)
    client = inside.client(H2)
    for key in "_method", "%5Fmethod":
        call = client.request(f"/charge?{key}=PUT", method="POST")
        until(lambda: call.ending or server.requests)
        assert not server.requests and call.status() == 403
    client.request("/charge?amount=1", method="PUT")
    assert server.next().fields[":path"] == "/charge?amount=1"


def test_a_body_on_a_get_is_framed_for_an_http1_server(inside):
    server = inside.serve(H1)
    client = inside.client(H2)
    call = client.request("/first", end=False)
    call.send(body := b"0\r\n\r\n" + SMUGGLED.encode())
    call.finish()
    assert (request := server.next()).rest() == body
    request.reply()
    assert call.rest() == b"ok"
    round_trip(client, server)
    assert server.paths() == ["/first", "/good"]


@each_crossing
def test_server_connections_outlive_their_clients(inside, near, far):
    server, other = inside.serve(far), inside.serve(far, "other.test")
    for _ in range(3):
        for origin, host in (server, "api.test"), (other, "other.test"):
            client = inside.client(near, host)
            round_trip(client, origin)
            client.link.close()
    assert (len(server.links), len(other.links)) == (1, 1)


def test_a_connection_verified_for_one_name_serves_no_other(box, inside):
    server = inside.serve(H2)
    box.hosts["other.test"] = server.address
    round_trip(inside.client(H2), server)
    assert inside.client(H2, "other.test").request("/bad").status() == 502
    assert server.paths() == ["/good"]


@each_version
def test_parallel_requests_share_an_http2_connection_and_fail_alone(inside, version):
    server = inside.serve(H2)
    round_trip(inside.client(version), server)
    calls = {f"/{n}": inside.client(version).request(f"/{n}") for n in range(10)}
    requests = {request.fields[":path"]: request for request in [server.next() for _ in calls]}
    requests.pop("/0").cut()
    assert calls.pop("/0").status() == 502
    left = requests.pop("/1")
    left.begin()
    assert calls["/1"].status() == 200
    calls.pop("/1").link.reset()
    until(lambda: left.error is not None)
    for path in reversed(calls):
        requests[path].reply(path.encode())
        assert calls[path].rest() == path.encode()
    assert len(server.links) == 1


def test_overlapping_streams_each_get_a_connection_to_an_http1_server(inside):
    server = inside.serve(H1)
    client, calls = inside.client(H2), []
    for _ in range(60):
        calls.append(client.request())
        client.ping()
    until(lambda: len(server.requests) + sum(bool(call.ending) for call in calls) >= 60)
    for request in server.requests:
        request.reply()
    assert [call.rest() for call in calls] == [b"ok"] * 60


def test_a_servers_limit_on_streams_is_kept(inside):
    server = inside.serve(H2)
    client = inside.client(H2)
    first = round_trip(client, server).protocol
    first.h2.update_settings({SettingCodes.MAX_CONCURRENT_STREAMS: 2})
    first.ping()
    calls = [client.request() for _ in range(8)]
    for _ in calls:
        server.next().reply()  # The library raises an error at a third stream.
    assert [call.rest() for call in calls] == [b"ok"] * 8


def test_after_goaway_old_streams_finish_and_the_rest_move(inside):
    server = inside.serve(H2)
    client = inside.client(H2)
    kept, taken = client.request("/kept"), server.next()
    moved, ignored = client.request("/moved"), server.next()
    assert ignored.link is taken.link
    taken.protocol.send_frame(GOAWAY, 0, 0, struct.pack(">II", taken.number, 0))
    again = server.next()
    assert again.link is not taken.link and again.fields[":path"] == "/moved"
    assert round_trip(client, server).link is again.link
    again.reply(b"moved")
    taken.reply(b"kept")
    assert (kept.rest(), moved.rest()) == (b"kept", b"moved")


@each_version
def test_a_refused_stream_is_tried_again_but_not_for_ever(inside, version):
    server = inside.serve(H2)
    call = inside.client(version).request()
    server.next().cut(ErrorCodes.REFUSED_STREAM)
    server.next().reply()
    assert call.rest() == b"ok"
    call = inside.client(version).request()
    while until(lambda: call.ending or server.requests[server.taken:]) and not call.ending:
        server.next().cut(ErrorCodes.REFUSED_STREAM)
        assert len(server.requests) < 20
    assert call.status() == 502


def test_what_a_refused_stream_delivered_counts_against_a_limit(box, inside):
    box.policy += forbid("budget", "http:request", """temporal {
        sum_within(n, 24h, Box::Action::"http:request"::response{ input.body_bytes: n })
        + context.input.body_bytes > 1000 }""")
    server = inside.serve(H2)
    call = inside.client(H2).upload(fields={"content-length": "900"})
    call.send(bytes(900))
    call.finish()
    assert (request := server.next()).rest() == bytes(900)
    request.cut(ErrorCodes.REFUSED_STREAM)
    until(lambda: call.ending or len(server.requests) > 1)
    assert len(server.requests) == 1
    again = inside.client(H2).upload(fields={"content-length": "900"})
    assert again.status() == 403 and b"[policy: budget]" in again.rest()


@each_pair
def test_only_a_safe_request_is_repeated_when_a_pooled_connection_closes(box, inside, near, far):
    box.bind("TOKEN", TOKEN, "api.test")
    server = inside.serve(far)
    client, bearer = inside.client(near), inside.bearer()
    round_trip(client, server, fields=bearer)
    call = client.request("/get", bearer)
    server.next().link.close()
    again = server.next()
    assert again.fields["authorization"] == f"Bearer {TOKEN}"
    again.reply()
    assert call.rest() == b"ok"
    call = client.request("/post", bearer, "POST")
    server.next().link.close()
    assert call.status() in (502, None)  # An HTTP/1.1 client may see the close itself.
    assert server.paths() == ["/good", "/get", "/get", "/post"]


def test_a_close_is_explained_to_a_client_whose_own_connection_is_new(inside):
    server = inside.serve(H1)
    round_trip(inside.client(), server)
    call = inside.client().request("/post", method="POST")
    server.next().link.close()
    assert call.status() == 502 and b"ended with no reply" in call.rest()
    assert len(server.links) == 1


@each_version
def test_a_connection_on_which_a_client_gave_up_takes_no_new_request(inside, version):
    server = inside.serve(H2)
    first = round_trip(client := inside.client(version), server).link
    client.request("/unanswered")
    assert server.next().link is first
    client.link.close()
    assert round_trip(inside.client(version), server).link is not first


@each_version
def test_a_request_is_repeated_in_http1_for_a_server_that_asks(inside, version):
    server = inside.serve(H2)
    call = inside.client(version).request("/old", method="POST")
    request = server.next()
    server.version = H1
    server.tls.set_alpn_protocols([H2, H1])
    request.cut(ErrorCodes.HTTP_1_1_REQUIRED)
    server.next().reply()
    assert call.rest() == b"ok" and server.paths() == ["/old", "/old"]


def test_a_servers_protocol_error_is_told_and_not_taken_for_an_idle_close(inside):
    server, client = inside.serve(H2), inside.client(H1)
    round_trip(client, server)
    call, request = client.request("/get"), server.next()
    request.link.protocol = None
    request.protocol.send_frame(0, 0, 0, b"DATA on stream 0")
    assert call.status() == 502 and b"its rules were broken" in call.rest()
    assert server.paths() == ["/good", "/get"]


def test_a_preface_may_arrive_in_parts(inside):
    server, other = inside.serve(H2, tls=False), inside.serve(H1, "other.test")
    client = inside.client(H2, tls=False)
    rest = client.link.unsent[18:]
    del client.link.unsent[18:]
    round_trip(inside.client(host="other.test"), other)
    client.link.send(rest)
    round_trip(client, server)
