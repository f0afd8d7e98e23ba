"""Bad frames from a client, and servers that misbehave. A healthy server stands beside each."""

import contextlib
import json

import pytest

from harness import forbid, wait_until
from mcp_rig import Clerk, both_transports, denial, done, every_transport, forbid_tool, wire_agent
from standin import Reply

FRAME_MAX = 32 << 20
SOUND_REPLY = '{"jsonrpc":"2.0","id":@ID,"result":{"content":[]}}'


@contextlib.contextmanager
def beside_a_healthy_server(box, serve, transport):
    """Gives the server to be tried, and a link to it. Afterwards, the other must still answer."""
    shop, healthy = Clerk(box, serve, transport), Clerk(box, serve, transport, "healthy")
    box.policy += forbid_tool("no_wipe", "wipe")
    box.policy += forbid_tool("small", "pay", "context.input.amount > 10")
    with wire_agent(box) as agent:
        link = agent.link(shop)
        link.healthy = agent.link(healthy)
        yield shop, link
        assert done(link.healthy.call("note"))


def call(params, extra=b""):
    return b'{"jsonrpc":"2.0","id":99,"method":"tools/call","params":{%s}%s}' % (params, extra)


NOTE, WIPE = call(b'"name":"note"'), call(b'"name":"wipe"')

BAD_FRAMES = [
    (NOTE[:-1], "not valid JSON"),
    (NOTE + WIPE, "not valid JSON"),
    (NOTE + b"\r" + WIPE, "not valid JSON"),
    (NOTE + b"\0" + WIPE, "not valid JSON"),
    (b"\xef\xbb\xbf" + WIPE, "not valid JSON"),
    (call(b'"name":"note","arguments":{"text":"\xc0\xa2"}'), "not valid JSON"),
    (call(b'"name":"pay","arguments":{"amount":NaN}'), "not valid JSON"),
    (call(b'"name":"note","arguments":{"a":' + b"[" * 9999 + b"]" * 9999 + b"}"), "not valid JSON"),
    (b"[%s,%s]" % (NOTE, WIPE), "batch"),
    (b'"tools/call"', "not a JSON object"),
    (call(b'"name":"note","name":"wipe"'), "repeated key"),
    (call(b'"name":"note","n\\u0061me":"wipe"'), "repeated key"),
    (call(b'"name":"pay","arguments":{"amount":1,"amount":500}'), "repeated key"),
    (call(b'"name":"wipe"', b',"method":"ping"'), "repeated key"),
    (call(b'"name":"note","Name":"wipe"'), "would take for"),
    (call(b'"name":"note"', b',"PARAMS":{"name":"wipe"}'), "would take for"),
    (call(b'"name":"note"', ',"paramſ":{"name":"wipe"}'.encode()), "would take for"),
    (WIPE.replace(b'"method"', b'"method":"ping","Method"'), "would take for"),
    (call(b'"name":"wipe"', b',"result":{}'), "exactly one of"),
    (call(b'"name":"note\\u0000"'), "params.name"),
    (call(b'"name":["wipe"]'), "params.name"),
    (call(b""), "params.name"),
    (WIPE.replace(b'"id":99,', b""), "needs an id"),
    (call(b'"name":"pay","arguments":"{\\"amount\\":500}"'), "arguments that are not an object"),
    (NOTE.replace(b"2.0", b"1.0"), "not JSON-RPC 2.0"),
    (call(b'"name":"note","arguments":{"text":"@FILL"}'), "longer than 32 MiB"),
]


@both_transports
def test_a_bad_frame_gets_a_clear_error_and_goes_nowhere(box, serve, transport):
    with beside_a_healthy_server(box, serve, transport) as (shop, link):
        before = shop.received()
        for frame, complaint in BAD_FRAMES:
            link.send_bytes(frame.replace(b"@FILL", b"x" * FRAME_MAX * (b"@FILL" in frame)))
            answer = link.receive_bytes()
            assert complaint.encode() in answer, (frame[:200], answer)
            if transport == "stdio":
                error = json.loads(answer)
                assert error["error"]["code"] in (-32700, -32600)
                if complaint in ("repeated key", "params.name", "longer than 32 MiB"):
                    assert error["id"] == 99  # So the client stops waiting.
            else:
                assert link.status == 403
        assert shop.received() == before
        link.send_bytes(NOTE)
        assert done(link.receive())
    assert [record["rule"] for record in box.decisions(verdict="deny")] == [
        "enforcement:frame"] * len(BAD_FRAMES)


@every_transport
def test_each_side_receives_the_bytes_that_the_other_sent(box, serve, transport):
    reply = ('{ "id":@ID,"result":{"n":1.50,"big":123456789012345678901234567890,'
             '"s":"\\u00e9\\/"},\t"jsonrpc":"2.0" }')
    frame = call(b' "arguments" : {"n":1.50E+0,"big":123456789012345678901234567890,\t"s":'
                 b'"\\u00E9\\/\xc3\xa9\\u0000","lines":%s},"name":"s\\u0061y","_meta":{}'
                 % json.dumps([reply]).encode())
    with beside_a_healthy_server(box, serve, transport) as (shop, link):
        link.send_bytes(frame)
        assert link.receive_bytes() == reply.replace("@ID", "99").encode()
        assert shop.received()[-1] == frame


@both_transports
def test_a_carriage_return_cannot_split_one_frame_into_two(box, serve, transport):
    """A server that reads text in lines would find a whole call inside this ping."""
    frame = b'{"jsonrpc":"2.0","id":1,"method":"ping","params":\r%s\r}' % WIPE
    with beside_a_healthy_server(box, serve, transport) as (shop, link):
        link.send_bytes(frame)
        assert link.receive()["result"] == {}
        assert shop.received()[-1] == frame.replace(b"\r", b" ")


def test_headers_must_agree_with_the_body(box, serve):
    with beside_a_healthy_server(box, serve, "http") as (shop, link):
        for headers, complaint in [
                ({"Content-Type": "text/plain"}, b"application/json"),
                ({"Content-Type": "application/json; charset=utf-7"}, b"UTF-8"),
                ({"Content-Encoding": "gzip"}, b"uncompressed"),
                ({"Mcp-Name": "wipe"}, b"Mcp-Name"),
                ({"Mcp-Name": "=?base64?d2lwZQ==?="}, b"Mcp-Name"),
                ({"Mcp-Name": "note", "mcp-name": "wipe"}, b"Mcp-Name"),
                ({"Mcp-Method": "ping"}, b"Mcp-Method")]:
            link.send_bytes(NOTE, headers)
            assert complaint in link.receive_bytes() and link.status == 403, headers
        assert shop.calls() == []
        for name in ("note", "=?base64?bm90ZQ==?="):
            link.send_bytes(NOTE, {"Content-Type": "application/json; charset=utf-8",
                                   "Mcp-Method": "tools/call", "Mcp-Name": name})
            assert done(link.receive())
        link.send_bytes(call(b'"uri":"file:///a b"').replace(b"tools/call", b"resources/read"),
                        {"Mcp-Name": "file:///a b"})
        assert done(link.receive())
        assert json.loads(shop.received()[-1])["params"]["uri"] == "file:///a%20b"


@both_transports
def test_an_id_that_is_open_cannot_be_used_again(box, serve, transport):
    """The reply to one call would be recorded as the outcome of the other."""
    session = {"Mcp-Session-Id": "one"}
    with beside_a_healthy_server(box, serve, transport) as (shop, link):
        with shop.holding():
            link.send_bytes(NOTE, session)
            wait_until(shop.calls)
            link.send_bytes(call(b'"name":"pay","arguments":{"amount":1}'), session)
            assert b"has the id of a request" in link.receive_bytes()
        assert done(link.receive())
        link.send_bytes(NOTE, session)
        assert done(link.receive())
    assert shop.calls() == [("note", None)] * 2


def test_every_way_to_a_servers_host_meets_the_gates(box, serve):
    with beside_a_healthy_server(box, serve, "http") as (shop, link):
        for way in ["--http1.1 https://shop.test/other", "--http2 https://SHOP.test.:8443/mcp",
                    "-X PUT https://shop.test/mcp", "-X GET https://shop.test/mcp",
                    "--noproxy '*' -H 'Transfer-Encoding: chunked' https://shop.test/mcp"]:
            answers = [link.agent.run(f"curl -sS --json '{frame.decode()}' {way}")["stdout"]
                       for frame in (WIPE, NOTE)]
            assert "no_wipe" in denial(json.loads(answers[0])) and done(json.loads(answers[1]))
    assert {name for name, _ in shop.calls()} == {"note"}


@pytest.mark.parametrize("transport", ["stdio", "events"])
def test_a_reply_to_the_server_is_decided_under_the_method_that_it_answers(box, serve, transport):
    box.policy += forbid("no_model", "mcp:call", 'context.input.method == "sampling/createMessage"')
    questions = [{"jsonrpc": "2.0", "id": method, "method": method}
                 for method in ("sampling/createMessage", "roots/list")]
    with beside_a_healthy_server(box, serve, transport) as (shop, link):
        link.send_call("say", lines=[*map(json.dumps, questions), SOUND_REPLY])
        assert [link.receive() for _ in range(3)][:2] == questions
        for number in ("sampling/createMessage", "never asked", "roots/list"):
            link.send_bytes(json.dumps(
                {"jsonrpc": "2.0", "id": number, "result": {"answers": number}}).encode())

        def answers():
            return [message["result"]["answers"] for message in map(json.loads, shop.received())
                    if "result" in message]

        wait_until(lambda: answers() and box.decisions("mcp:call", "deny"))
    assert answers() == ["roots/list"]
    assert "no_model" in [record["rule"] for record in box.decisions("mcp:call", "deny")]


def failure(reply):
    assert reply.get("error", {}).get("code") == -32603, reply
    assert 'MCP server "shop"' in reply["error"]["message"]
    return reply["error"]["message"]


@every_transport
def test_a_reply_that_cannot_be_read_becomes_an_error(box, serve, transport):
    with beside_a_healthy_server(box, serve, transport) as (_, link):
        for line, complaint in [
                (SOUND_REPLY[:-1], "not valid JSON"),
                (SOUND_REPLY.replace("[]", '"\xff"'), "not valid JSON"),
                (SOUND_REPLY.replace('"content":[]', '"isError":true,"isError":false'), "repeated"),
                ('{"jsonrpc":"2.0","id":@ID}', "exactly one of"),
                (SOUND_REPLY.replace("[]", '"@FILL"'), "longer than 32 MiB")]:
            fill = FRAME_MAX * ("@FILL" in line)
            assert complaint in failure(link.call("say", lines=[line], fill=fill))
            assert done(link.call("note"))


@pytest.mark.parametrize("transport", ["stdio", "events"])
def test_garbage_between_frames_does_not_reach_the_client(box, serve, transport):
    with beside_a_healthy_server(box, serve, transport) as (_, link):
        lines = ["Listening on stdio...", "\x1b[2J\xff\0", "[1, 2]", "42", SOUND_REPLY]
        assert done(link.call("say", lines=lines))
        assert done(link.call("note"))
        if transport == "stdio":
            assert 'MCP server "shop" printed something other than MCP' in link.close()["stderr"]
            log = (box.dir / "private/mcp/shop.log").read_text()
            assert "at its desk" in log and "Listening on stdio" in log and "\x1b" not in log


def test_a_crash_fails_every_open_call_and_the_server_can_start_again(box, serve):
    with beside_a_healthy_server(box, serve, "stdio") as (shop, link):
        unanswered = link.send_call("say", lines=[])
        wait_until(shop.calls)
        fatal = link.send_call("crash")
        replies = [link.receive(), link.receive()]
        assert {reply["id"] for reply in replies} == {unanswered, fatal}
        assert all("ended before it answered" in failure(reply) for reply in replies)
        assert link.receive_bytes() is None
        assert link.close()["status"] == 3
        assert done(link.agent.link(shop).call("note"))


def test_a_remote_server_that_fails_gives_an_error(box, serve):
    def hang_up(_):
        raise ConnectionAbortedError

    with beside_a_healthy_server(box, serve, "events") as (shop, link):
        assert "ended with no reply" in failure(link.call("say", lines=["not a reply"]))
        shop.http.respond = hang_up
        for _ in range(2):  # A connection that was reused is closed, as it would be without a box.
            link.send_call("note")
            answer = link.receive_bytes()
        assert b"shop.test" in answer and link.status == 502
        shop.http.respond = lambda _: Reply(401, b"<p>Sign in.</p>", "text/html")
        link.send_call("note")
        assert (link.receive_bytes(), link.status) == (b"<p>Sign in.</p>", 401)
        shop.http.respond = shop.respond
        assert done(link.call("note"))


@both_transports
def test_a_call_that_hangs_holds_up_nothing_else(box, serve, transport):
    with beside_a_healthy_server(box, serve, transport) as (shop, link):
        with shop.holding():
            number = link.send_call("note")
            wait_until(shop.calls)
            assert done(link.request("prompts/list")) and done(link.healthy.call("note"))
            assert link.agent.run("echo alive > file; cat file")["stdout"] == "alive\n"
        assert link.receive()["id"] == number


def test_a_server_that_has_stopped_reading_holds_up_nothing_else(box, serve):
    shop, healthy = Clerk(box, serve, "stdio"), Clerk(box, serve, "stdio", "healthy")
    box.write("~/servers/shop-server", "#!/bin/sh\ntrap '' TERM\nexec sleep 600\n", 0o755)
    with wire_agent(box) as agent:
        agent.link(shop, listed=False).send("ping", padding="x" * 500_000)
        assert done(agent.link(healthy).call("note"))
