"""Permitted traffic passes unchanged, and a server receives what was judged or nothing."""

import hashlib
import http.server
import os
import re
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest

from harness import PATIENCE, SANITIZED, descendants, forbid
from standin import Reply
from wire import H1, until

TOKEN = "made-up-7c1e55d0a9b3"
AUTH = '-H "Authorization: Bearer $TOKEN"'
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
SIZED_RULE = forbid("big", "http:request", "context.input.body_bytes > 5")

# Inside the box: tunnel() is a TLS connection to api.test, and talk() sends it raw bytes.
CLIENT = """
import os, socket, ssl
def tunnel(name="api.test"):
    raw = socket.create_connection(("127.0.0.1", int(os.environ["https_proxy"].split(":")[2])))
    raw.sendall(b"CONNECT api.test:443 HTTP/1.1\\r\\n\\r\\n")
    assert b" 200 " in raw.recv(999)
    context = ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.check_hostname = name == "api.test"
    return context.wrap_socket(raw, server_hostname=name)
def talk(text, name="api.test"):
    link = tunnel(name)
    link.sendall(text.encode())
    print(link.makefile().read())
"""
END = "Host: api.test\r\nConnection: close\r\n\r\n"


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


@pytest.fixture
def api(box, serve):
    return serve(box, "api.test")


@pytest.fixture
def scripted(box, authority):
    """scripted(*steps) answers a head at api.test: it sends bytes, and waits for each event."""
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with context.wrap_socket(self.request, server_side=True) as link:
                with link.makefile("rb") as lines:
                    while lines.readline().strip():
                        pass
                server.asked.set()
                for step in server.steps:
                    link.sendall(step) if isinstance(step, bytes) else step.wait(PATIENCE)

    def start(*steps):
        server.steps = steps
        return server

    context = authority.server_context(["api.test"])
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = threading.Event()
        box.hosts["api.test"] = "%s:%d" % server.server_address
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield start
        server.shutdown()


def test_each_request_on_a_connection_is_decided(box, api):
    box.policy += forbid("no_b", "http:request", 'context.input.path == "/b"')
    shown = box.output("curl -si -w '<%{http_code} %{num_connects}>' https://api.test/{a,b,c}")
    assert re.findall("<(.*?)>", shown) == ["200 1", "403 0", "200 0"]
    assert "x-strands-box-egress: refused" in shown
    assert "http:request gate: policy denied this operation on 'api.test:443/b'" in shown
    assert [request.path for request in api.requests] == ["/a", "/c"]


@pytest.mark.parametrize("option", ["", "--proxytunnel"])
def test_plain_http_passes_and_never_carries_a_secret(box, serve, option):
    server = serve(box, "plain.test", tls=False)
    box.bind("TOKEN", TOKEN, "plain.test/bound")
    shown = box.output(f"curl -s {option} {AUTH} http://plain.test/{{free,bound}}")
    assert "credential not permitted on a plaintext request" in shown
    request, = server.requests
    assert request.path == "/free" and "strands_box_" in request.headers["authorization"]


def test_an_https_url_with_no_connect_is_judged_and_goes_on_under_tls(box, api):
    box.bind("TOKEN", TOKEN, "api.test")
    box.policy += forbid("no_b", "http:request", 'context.input.path == "/b"')
    box.policy += forbid("no_clear", "http:request", "!context.input.intercepted")
    assert box.output(f"""for path in a b; do curl -s {AUTH} -o /dev/null -w '%{{http_code}} ' \\
        --request-target https://api.test/$path http://api.test/; done""") == "200 403 "
    request, = api.requests
    assert (request.path, request.headers["authorization"]) == ("/a", f"Bearer {TOKEN}")


@pytest.mark.parametrize("port, offer", [(5432, "['postgresql']"), (993, "[]")])
def test_another_protocol_under_tls_is_refused_by_name(box, api, port, offer):
    box.write("client.py", f"""if True:
        import socket, ssl
        context = ssl.create_default_context()
        context.set_alpn_protocols({offer})
        context.wrap_socket(socket.create_connection(("api.test", {port})),
                            server_hostname="api.test").recv(1)""")
    result = box.run("python3 client.py; curl -s https://api.test/good")
    assert "`passthrough`" in result.stderr
    assert [request.path for request in api.requests] == ["/good"]


def test_a_silent_connection_to_a_server_is_probed(inside):
    server = inside.serve(H1)
    inside.client().request()
    server.next()
    port = int(server.address.split(":")[1])
    keep_alive = "02"

    def timers():
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        return [row[5][:2] for row in rows if row[2].endswith(f":{port:04X}") and row[3] == "01"]

    until(lambda: timers() == [keep_alive])


def test_the_server_gets_the_judged_path_and_no_hop_headers(box, api):
    box.policy += forbid("no_admin", "http:request", 'context.input.path == "/admin"')
    head = "GET /x/%2e%2e/{} HTTP/1.1\r\nConnection: hop\r\nHop: 1\r\nKept: 2\r\n" + END
    shown = box.python(CLIENT + f"talk({head.format('%61dmin')!r})\n"
                       f"talk({head.format('@a%2fb?q=%61/..')!r})")
    assert "[policy: no_admin]" in shown
    request, = api.requests
    assert (request.path, request.headers) == ("/@a%2fb?q=%61/..",
                                               {"host": "api.test", "kept": "2"})


@pytest.mark.parametrize("fields, name, expected", [
    ("Content-Length: 0\r\nTransfer-Encoding: chunked\r\n" + END, "api.test", " 400 "),
    (f"Big: {'x' * 70000}\r\n" + END, "api.test", "longer than 65536 bytes"),
    (END.replace("api.", "other."), "api.test", "request authority rejected"),
    (END, "other.test", "request authority rejected"),
], ids=["framing", "size", "host", "server-name"])
def test_a_doubtful_request_reaches_no_server(box, api, fields, name, expected):
    bad, good = "GET /bad HTTP/1.1\r\n" + fields, "GET /good HTTP/1.1\r\n" + END
    assert expected in box.python(CLIENT + f"talk({bad!r}, {name!r}); talk({good!r})")
    assert [request.path for request in api.requests] == ["/good"]


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_a_body_that_the_server_ignores_is_not_taken_for_a_request(box, method):
    served, over = [], threading.Event()

    class Ignorer(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            served.append(f"{self.command} {self.path}")
            self.wfile.write(OK + b"Content-Length: 2\r\n\r\nok")
        do_POST = do_DELETE = do_GET

        def finish(self):
            over.set()

    box.policy += forbid("no_posts", "http:request", 'context.input.method == "POST"')
    box.write("hidden", "POST /hidden HTTP/1.1\r\nHost: plain.test\r\n\r\n")
    with socketserver.TCPServer(("127.0.0.1", 0), Ignorer) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        box.hosts["plain.test"] = "%s:%d" % server.server_address
        assert box.output(f"curl -s -X {method} --data-binary @hidden http://plain.test/") == "ok"
        assert over.wait(PATIENCE) and served == [f"{method} /"]


def test_the_machines_loopback_is_reached_only_through_hosts(box, serve):
    server = serve(box, "plain.test", tls=False)
    for host in ("127.0.0.1", "localhost"):
        shown = box.output(f"curl -s --noproxy '' http://{host}:{server.server_port}/direct")
        assert "only a name in [gateway.hosts]" in shown
    box.output("curl -sf http://plain.test/routed")
    assert [request.path for request in server.requests] == ["/routed"]


def test_a_refused_name_is_not_dialled(box, api):
    box.policy += forbid("no_8443", "net:connect", "context.input.port == 8443")
    assert box.output("curl -so /dev/null -w '%{http_connect} ' https://api.test:8443;"
                      "curl -so /dev/null -w '%{http_connect}' https://api.test") == "403 200"
    verdicts = [record["verdict"] for record in box.decisions("net:connect")]
    assert verdicts == ["deny", "permit", "permit"] and len(api.requests) == 1


def test_a_certificate_for_another_name_is_rejected(box, api):
    box.hosts["other.test"] = api.address
    shown = box.output("curl -si https://other.test/bad https://api.test/good")
    assert " 502 " in shown and "other.test was rejected: hostname mismatch" in shown
    assert [request.path for request in api.requests] == ["/good"]


@pytest.mark.parametrize("option", ["--http1.1", "--http1.1 -H 'Transfer-Encoding: chunked'",
                                    "--http2 -H 'Expect: 100-continue'"])
def test_large_bodies_stream_intact_in_flat_memory(box, api, option):
    body = os.urandom(1 << 20) * 48
    box.write("big", body)
    api.respond = lambda request: Reply(body=request.body)
    with box.start(f"curl -sSf -T big {option} https://api.test/ | sha256sum; read") as running:
        assert running.stdout.readline().split()[0] == hashlib.sha256(body).hexdigest()
        gateway, = [pid for pid, name in descendants(running.pid).items() if name == "box-gateway"]
        status = Path(f"/proc/{gateway}/status").read_text()
    assert api.requests[0].headers["expect"] == "100-continue"
    if not SANITIZED:  # The sanitizer keeps what is freed.
        assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 24 << 10
    assert "Seccomp:\t2" in status and "CapPrm:\t" + "0" * 16 in status


def test_a_body_of_undeclared_size_is_measured_for_a_rule(box, api):
    box.policy += SIZED_RULE
    shown = box.output("for n in 12345 123456; do printf $n | curl -s -T - https://api.test/; done")
    assert "[policy: big]" in shown
    assert [request.body for request in api.requests] == [b"12345"]


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_body_too_large_to_measure_is_refused_by_name(box, api, version):
    box.policy += SIZED_RULE
    assert "at most 256 MiB" in box.output(
        f"head -c 257M /dev/zero | curl -sS {version} -T - https://api.test/")
    assert api.requests == []


@pytest.mark.parametrize("option, reply, status, body", [
    ("-Io /dev/null", OK + b"Content-Length: 9\r\n\r\n", 0, ""),
    ("", b"HTTP/1.1 204 No Content\r\n\r\n", 0, ""),
    ("", b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n", 0, ""),
    ("", OK + b"\r\nto the end", 0, "to the end"),
    ("--http1.0", CHUNKED + chunk(b"old") + chunk(b""), 0, "old"),
    ("--http1.1", OK + b"\r\nto the end", 0, "to the end"),
    ("--http1.1", OK + b"Content-Length: 9\r\n\r\ncut", 18, "cut"),
    ("--http1.1", CHUNKED + chunk(b"cut"), 18, "cut"),
    ("-o /dev/null", CHUNKED + chunk(b"cut"), 92, ""),
    ("-f", b"garbage\r\n", 22, ""),
])
def test_a_reply_ends_as_the_server_ended_it(box, scripted, option, reply, status, body):
    scripted(reply)
    result = box.run(f"curl -s {option} https://api.test/")
    assert (result.returncode, result.stdout) == (status, body)


def test_events_arrive_at_once_and_an_echoed_secret_does_not(box, scripted):
    box.bind("TOKEN", TOKEN, "api.test")
    seen, secret = threading.Event(), TOKEN.encode()
    scripted(OK + b"Echo: %s\r\nTransfer-Encoding: chunked\r\n\r\n" % secret,
             chunk(b"first\n" + secret[:7]), seen, chunk(secret[7:] + b"\n") + chunk(b""))
    with box.start(f"curl -sSN -w '%header{{echo}}' {AUTH} https://api.test/") as running:
        assert running.stdout.readline() == "first\n"
        seen.set()
        assert running.stdout.read() == "[REDACTED]\n[REDACTED]"


def test_no_reply_from_a_bound_host_shows_any_of_its_secrets(box, api):
    box.bind("TOKEN", TOKEN, "api.test/a")
    box.bind("SECOND", "made-up-second", "api.test/b")
    api.respond = lambda request: Reply(body=f"{TOKEN} made-up-second\n".encode())
    shown = box.output(f"curl -s {AUTH} https://api.test/a; curl -s --compressed https://api.test/")
    assert shown == "[REDACTED] [REDACTED]\n" * 2
    assert "authorization" not in api.requests[1].headers
    assert api.requests[1].headers["accept-encoding"] == "identity"


def test_a_compressed_reply_is_refused_only_from_a_bound_host(box, scripted):
    scripted(OK + b"Content-Encoding: gzip\r\nContent-Length: 6\r\nConnection: close\r\n\r\npacked")
    box.bind("OTHER", "made-up-other", "other.test")
    assert box.output("curl -s https://api.test/free") == "packed"
    box.bind("TOKEN", TOKEN, "api.test/bound")
    shown = box.output(f"curl -s {AUTH} https://api.test/{{bound,free}}")
    assert shown.count("response blocked by egress control") == 2 and "packed" not in shown


def test_a_secret_goes_only_to_its_server_for_its_placeholder(box, serve, api):
    other = serve(box, "other.test")
    box.bind("TOKEN", TOKEN, "api.test")
    shown = box.output("curl -s -H 'Authorization: Bearer wrong' https://api.test/wrong;"
                       f"curl -s --compressed {AUTH} https://{{api,other}}.test/")
    assert shown.startswith("blocked by egress control: ")
    assert [record["rule"] for record in box.decisions(verdict="deny")] == [
        "enforcement:placeholder"]
    request, = api.requests
    assert request.headers["authorization"] == f"Bearer {TOKEN}"
    assert request.headers["accept-encoding"] == "identity"
    assert other.requests[0].headers["authorization"].startswith("Bearer strands_box_")


def test_always_needs_no_placeholder_and_warns_once_of_its_absence(box, api):
    box.bind("TOKEN", TOKEN, "api.test", extra='secret.inject = "always"\nsecret.header = "Key"')
    assert box.run('curl -sf -H "Key: $TOKEN" https://api.test/').stderr == ""
    warning, = box.run("curl -sf https://api.test/{a,b}").stderr.splitlines()
    assert warning.startswith("box: warning: a request to api.test") and "[egress.token]" in warning
    assert TOKEN not in warning
    assert [request.headers["key"] for request in api.requests] == [TOKEN] * 3


def test_a_process_outside_the_box_cannot_use_its_gateway(box, api):
    box.bind("TOKEN", TOKEN, "api.test", extra='secret.inject = "always"')
    with box.start("echo $https_proxy; read; curl -sf https://api.test/inside") as running:
        proxy = running.stdout.readline().strip()
        outside = subprocess.run(["curl", "-sk", "-x", proxy, "https://api.test/outside"],
                                 timeout=PATIENCE)
    assert outside.returncode == 7  # Could not connect.
    assert [request.path for request in api.requests] == ["/inside"]


def test_a_body_that_follows_an_early_status_is_counted(box, scripted):
    box.policy += """@id("sent") forbid (principal, action == Box::Action::"http:request", resource)
        when temporal { formerly within 1h
                        Box::Action::"http:request"::response{ input.body_bytes: 9 } };"""
    answered = threading.Event()
    scripted(CHUNKED, answered)
    head = "PUT / HTTP/1.1\r\nContent-Length: 9\r\n" + END
    shown = box.python(CLIENT + f"link = tunnel(); link.sendall({head.encode()!r})\n"
                       "assert b' 200 ' in link.recv(999); link.sendall(b'123456789')\n"
                       "os.system('curl -sm 5 https://api.test/')")
    answered.set()
    assert "[policy: sent]" in shown


def test_a_status_is_recorded_after_its_client_has_left(box, scripted):
    box.policy += """@id("once") forbid (principal, action == Box::Action::"http:request", resource)
        when temporal { formerly within 1h
                        Box::Action::"http:request"::response{ output.status: 200 } };"""
    left = threading.Event()
    server = scripted(left, OK + b"Content-Length: 0\r\n\r\n")
    with box.start("curl -s https://api.test/ & read; kill $!; wait; echo gone") as running:
        assert server.asked.wait(PATIENCE)
        running.stdin.write("\n")
        assert running.stdout.readline() == "gone\n"
        left.set()
    assert "[policy: once]" in box.output("curl -s https://api.test/")


def test_many_connections_at_once_are_all_served(box, api):
    box.output("curl -sSf -Z --parallel-immediate --parallel-max 100 'https://api.test/[1-300]'")
    assert len({request.path for request in api.requests}) == 300
