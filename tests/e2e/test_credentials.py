"""Each source and placement of a fixed secret, and who may use it."""

import base64
import os
import threading
from urllib.parse import quote

import pytest

from standin import Handler, Reply
from test_tools import add_script

KEY = "made-up/key+5b8e02c7"
PAIR = f"robot:{KEY}"
ENCODED_PAIR = base64.b64encode(PAIR.encode()).decode()
BEARER = '-H "Authorization: Bearer $KEY"'

# Options, the secret, what a client adds to curl, and what then arrives.
PLACEMENTS = {
    "bearer": ("", KEY, BEARER, f"Bearer {KEY}"),
    "header": ('secret.header = "X-Key"\nsecret.prefix = "token "', KEY, '-H "X-Key: token $KEY"',
               f"token {KEY}"),
    "basic": ('secret.placement = "basic_auth"', PAIR, '-u "anyone:$KEY"', f"Basic {ENCODED_PAIR}"),
    "query": ('secret.placement = "query_param"\nsecret.param = "key"', KEY, '-G -d "key=$KEY&a=1"',
              f"/?a=1&key={quote(KEY, safe='')}"),
}


def carried(request):
    return request.headers.get("authorization") or request.headers.get("x-key") or request.path


def assert_nowhere(box, result, *secrets):
    kept = [path.read_bytes() for path in box.dir.rglob("*") if path.is_file()]
    assert kept
    everything = b"\n".join([*kept, result.stdout.encode(), result.stderr.encode()])
    assert [secret for secret in secrets if secret.encode() in everything] == []


@pytest.fixture
def api(box, serve):
    return serve(box, "api.test")


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_a_placeholder_becomes_the_secret_and_its_echo_is_hidden(box, api, placement):
    options, secret, flags, sent = PLACEMENTS[placement]
    box.bind("KEY", secret, "api.test", extra=options)
    api.respond = lambda request: Reply(body=f"{carried(request)} {KEY}\n".encode())
    result = box.run(f"""call() {{ curl -s {flags} https://api.test/; }}
                         call; KEY=wrong call; curl -s https://api.test/""")
    assert [carried(request) for request in api.requests] == [sent]
    assert result.stdout.splitlines()[0].count("[REDACTED]") == 2
    assert [record["rule"] for record in box.decisions(verdict="deny")] == [
        "enforcement:placeholder"] * 2
    assert_nowhere(box, result, KEY, ENCODED_PAIR, quote(KEY, safe=""))


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_always_replaces_whatever_the_client_sent(box, api, placement):
    options, secret, flags, sent = PLACEMENTS[placement]
    box.bind("KEY", secret, "api.test", extra=f'{options}\nsecret.inject = "always"')
    box.output(f"KEY=wrong; curl -sSf {flags} https://api.test/")
    assert [carried(request) for request in api.requests] == [sent]


def test_a_second_server_gets_the_placeholder_even_by_a_redirect(box, api, serve):
    class Redirecting(Handler):
        def do_GET(self):
            api.sent = self.headers["Authorization"].split()[1]
            self.send_response(302)
            self.send_header("Location", f"https://other.test/?echo={api.sent}")
            self.send_header("Content-Length", "0")
            self.end_headers()

    api.RequestHandlerClass = Redirecting
    other = serve(box, "other.test")
    box.bind("KEY", KEY, "api.test")
    placeholder = box.output(f"""curl -sSfg --location-trusted {BEARER} -o /dev/null \
        https://other.test/ -o /dev/null https://api.test/; printf %s "$KEY" """)
    assert api.sent == KEY
    assert [(request.path, carried(request)) for request in other.requests] == [
        ("/", f"Bearer {placeholder}"), ("/?echo=[REDACTED]", f"Bearer {placeholder}")]


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_an_echo_split_across_two_chunks_is_scrubbed(box, api, version):
    class Echoing(Handler):
        def do_GET(self):
            echo = self.headers["Authorization"].encode()
            self.send_response(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for part in (b"first\n" + echo[:-9], echo[-9:], b""):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
                first_seen.wait()

    first_seen = threading.Event()
    api.RequestHandlerClass = Echoing
    box.bind("KEY", KEY, "api.test")
    with box.start(f"curl -sSN {version} {BEARER} https://api.test/") as running:
        first = running.stdout.readline()
        first_seen.set()
        assert first + running.stdout.read() == "first\nBearer [REDACTED]"


def bind_file(box, path, extra='secret.variable = "KEY"'):
    box.tables += (f'[egress.api]\ndestinations = ["api.test"]\nsecret.ref = "file://{path}"\n'
                   f"{extra}\n")


def test_a_file_with_no_variable_goes_with_every_request(box, api):
    bind_file(box, box.write("~/key", f"{KEY}\n"), extra="")
    result = box.run("curl -sSf https://api.test/; env")
    assert [carried(request) for request in api.requests] == [f"Bearer {KEY}"]
    assert "no secret.variable" in result.stderr and "strands_box_" not in result.stdout
    assert_nowhere(box, result, KEY)


@pytest.mark.parametrize("granted", [False, True])
def test_no_name_for_a_secrets_file_opens_it(box, api, granted):
    key = box.write("keys/key", KEY)
    box.write("keys/note", "neighbour\n")
    os.link(key, box.workspace / "hard")
    (box.workspace / "soft").symlink_to(key)
    if granted:
        box.filesystem = {"read": [box.workspace], "write": [box.workspace]}
    bind_file(box, box.workspace / "soft")
    attempts = ["cat keys/key", "cat hard", "cat soft", "cat /proc/self/cwd/keys/key",
                "ln keys/key new", "mv keys/key moved", "mv keys moved", "rm soft",
                "echo x > keys/key", "mv keys/note keys/key"]
    result = box.run("".join(f"({attempt}) && echo {attempt!r} worked\n" for attempt in attempts)
                     + f"cat keys/note; curl -sSf {BEARER} https://api.test/")
    assert result.stdout == 'neighbour\n{"ok":true}'
    assert "is a source of a bound secret" in result.stderr
    assert key.read_text() == KEY and carried(api.requests[0]) == f"Bearer {KEY}"
    assert_nowhere(box, result, KEY)


def test_a_tool_cannot_read_a_secrets_file(box, api):
    box.write("note", "neighbour\n")
    bind_file(box, box.write("key", KEY))
    add_script(box, "show", 'cat "$@"', read=[box.workspace])
    result = box.run('show "$PWD/note" "$PWD/key"')
    assert result.stdout == "neighbour\n" and "is a source of a bound secret" in result.stderr


@pytest.mark.parametrize("allowed", ["agent", "tool.one"])
def test_only_the_named_sandbox_uses_a_secret(box, api, allowed):
    box.bind("KEY", KEY, "api.test", extra=f'only = ["{allowed}"]')
    for name in ("one", "two"):
        add_script(box, name, f"curl -s {BEARER} https://api.test/tool.{name}")
    shown = box.output(f"one; two; curl -s {BEARER} https://api.test/agent")
    assert [(request.path, carried(request)) for request in api.requests] == [
        (f"/{allowed}", f"Bearer {KEY}")]
    assert shown.count("the binding's `only`") == 2
    assert [record["rule"] for record in box.decisions("http:request", "deny")] == [
        "enforcement:only"] * 2
