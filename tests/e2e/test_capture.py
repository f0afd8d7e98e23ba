"""Clients that know nothing of proxies reach the gateway, and nothing else."""

import ipaddress
import os
import resource
import subprocess
from pathlib import Path

import pytest

from harness import PERMIT_ALL, SHARED, forbid, needs_landlock, needs_namespaces
from standin import Reply
from wire import H1, Http1, Link, round_trip, until

NO_PROXY = "unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy NODE_USE_ENV_PROXY;"
SYNTHETIC = ipaddress.ip_network("198.18.0.0/15")
TOKEN = "made-up-7c1d90e2ab43"

# Each prints the status of a GET of each argument.
RAW_SOCKET = """
import socket, ssl, sys
for url in sys.argv[1:]:
    _, _, host, path = url.split("/", 3)
    s = ssl.create_default_context().wrap_socket(socket.create_connection((host, 443)),
                                                 server_hostname=host)
    s.sendall(f"GET /{path} HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n".encode())
    print(s.recv(99).split()[1].decode())
"""
REQUESTS = """
import sys
from pip._vendor import requests
for url in sys.argv[1:]:
    print(requests.get(url).status_code)
"""
NODE = "for (const url of process.argv.slice(2)) console.log((await fetch(url)).status)"
JAVA = """
public class Get {
    public static void main(String[] urls) throws Exception {
        for (String url : urls)
            System.out.println(((java.net.HttpURLConnection)
                java.net.URI.create(url).toURL().openConnection()).getResponseCode());
    }
}
"""
GO = """
package main
import ("fmt"; "net/http"; "os")
func main() {
    for _, url := range os.Args[1:] {
        reply, err := http.Get(url)
        if err != nil { panic(err) }
        fmt.Println(reply.StatusCode)
    }
}
"""
CURL = "curl -sS -o /dev/null -o /dev/null -w '%{http_code}\\n'"
CLIENTS = {  # A file, its text, what builds it, and what runs it.
    "curl": ("unused", "", "", CURL),
    "curl-with-no-variables": ("unused", "", "", "env -i " + CURL),
    "socket": ("get.py", RAW_SOCKET, "", "python3 get.py"),
    "requests": ("get.py", REQUESTS, "", "/usr/bin/python3 get.py"),
    "node": ("get.mjs", NODE, "", "node get.mjs"),
    "java": ("Get.java", JAVA, "javac -J-XX:TieredStopAtLevel=1 Get.java", "java Get"),
    "static-go": ("get.go", GO, f"GOCACHE={SHARED}/go CGO_ENABLED=0 go build -ldflags=-s get.go",
                  "./get"),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_with_no_proxy_and_no_set_up_is_under_the_same_rules(box, serve, client):
    file, source, build, command = CLIENTS[client]
    server = serve(box, "api.test")
    box.bind("TOKEN", TOKEN, "api.test", extra='secret.inject = "always"')
    box.policy += forbid("closed", "http:request", 'context.input.path == "/closed"')
    box.write(file, source)
    box.outside(build)
    result = box.run(f"{NO_PROXY} {command} https://api.test/open https://api.test/closed")
    assert result.stdout.split() == ["200", "403"], result
    assert all(line.startswith("box: ") for line in result.stderr.splitlines())
    assert [(request.path, request.headers["authorization"]) for request in server.requests] == [
        ("/open", f"Bearer {TOKEN}")]


@pytest.mark.parametrize("prefix", ["", NO_PROXY], ids=["proxied", "captured"])
@pytest.mark.parametrize("command, path", [
    ("git ls-remote https://api.test/repo", "/repo/info/refs"),
    ("aws --no-sign-request --region x --endpoint-url https://api.test s3 rm s3://bucket/key",
     "/bucket/key"),
    ("node -e 'fetch(`https://api.test/node`)'", "/node"),
    ("""python3 -c 'import urllib.request as r; r.urlopen("https://api.test/py")'""", "/py"),
], ids=["git", "aws", "node", "urllib"])
def test_a_client_trusts_the_gateway_by_either_way(box, serve, prefix, command, path):
    server = serve(box, "api.test")
    server.respond = lambda request: Reply(body=b"", content_type="text/plain")
    box.output(prefix + command)
    assert server.requests[0].path.partition("?")[0] == path
    assert len(box.decisions("http:request", "permit")) == len(server.requests)


def test_the_leaf_verifies_strictly_and_the_machines_trust_is_untouched(box, serve):
    serve(box, "api.test")
    stores = [Path("/etc/ssl/certs/ca-certificates.crt"), Path("/etc/ssl/certs/java/cacerts")]
    before = [store.read_bytes() for store in stores]
    with box.start("""openssl s_client -connect api.test:443 </dev/null >leaf 2>/dev/null
            openssl verify -x509_strict -purpose sslserver -verify_hostname api.test leaf
            grep -c BEGIN /etc/ssl/certs/ca-certificates.crt; read""") as running:
        assert running.stdout.readline() == "leaf: OK\n"
        assert int(running.stdout.readline()) == before[0].count(b"BEGIN") + 2  # And `ca_files`.
        assert [store.read_bytes() for store in stores] == before


def test_a_key_beside_a_listed_ca_stays_outside(box, authority, tmp_path):
    both = tmp_path / "both.pem"
    both.write_text((authority.directory / "ca.key").read_text()
                    + authority.certificate.read_text())
    box.save()
    box.config.write_text(box.config.read_text().replace(str(authority.certificate), str(both)))
    bundle = box.run_saved("cat /etc/ssl/certs/ca-certificates.crt").stdout
    assert authority.certificate.read_text() in bundle and "PRIVATE" not in bundle


def test_a_jdk_with_a_store_of_its_own_is_given_the_boxs(box):
    store = box.write("~/jdk/lib/security/cacerts", "its own")
    box.agent_env["JAVA_HOME"] = box.home / "jdk"
    box.output(f"cmp {store} /etc/ssl/certs/java/cacerts")
    assert store.read_text() == "its own"


def test_pip_and_npm_trust_the_gateway_whatever_their_files_say(box, serve, authority):
    server = serve(box, "index.test")
    box.write(".npmrc", f"cafile={box.write('other.pem', authority.certificate.read_text())}\n")
    box.write("~/.pip/pip.conf", f"[global]\ncert = {box.workspace}/other.pem\n")
    box.run("npm ping --registry https://index.test/ --no-update-notifier --fetch-retries 0;"
            "/usr/bin/python3 -m pip download -q --disable-pip-version-check --retries 0 "
            "-i https://index.test/simple absent")
    assert [request.path.partition("?")[0] for request in server.requests] == [
        "/-/ping", "/simple/absent/"]


def test_names_resolve_alike_for_every_resolver_and_decide_nothing(box):
    box.policy = PERMIT_ALL + forbid("offline", "net:connect")
    found = box.output("""getent ahostsv4 one.test | head -1 | cut -d' ' -f1
        RES_OPTIONS=use-vc getent ahosts ONE.test. | head -1 | cut -d' ' -f1
        node -e 'dns.resolve4("one.test", (error, found) => console.log(found[0]))'
        getent hosts two.test | cut -d' ' -f1
        node -e 'dns.resolveMx("one.test", error => console.log(error.code))'""").split()
    assert found[0] == found[1] == found[2] != found[3] and found[4] == "ENODATA"
    assert all(ipaddress.ip_address(address) in SYNTHETIC for address in found[:4])
    assert box.decisions("net:connect") == []


@pytest.mark.parametrize("prepare", ["true", "ln -s ../run/elsewhere/resolv.conf /etc/resolv.conf"],
                         ids=["absent", "link"])
def test_names_resolve_whatever_the_machine_has_for_resolv_conf(box, serve, prepare):
    server = serve(box, "api.test")
    script = (f"mount -t tmpfs -o mode=755 none /etc && {prepare} && "
              f'exec unshare --map-user={os.getuid()} --map-group={os.getgid()} "$@"')
    result = box.run("curl -sSf --noproxy '*' https://api.test/",
                     wrapper=["unshare", "-Urm", "sh", "-c", script, "sh"])
    assert (result.returncode, result.stderr, len(server.requests)) == (0, "", 1)


def test_servers_inside_need_no_set_up_on_any_port_or_name(box, serve):
    outside = serve(box, "api.test")
    assert box.python("""
import http.server, os, socket, ssl, subprocess, threading
class Server(http.server.HTTPServer):
    address_family = socket.AF_INET6
server = Server(("::", 443), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for url in ["https://api.test/"] + [f"http://{host}:443/" for host in
        ["localhost", "127.0.0.1", "[::1]", "0.0.0.0", "app.localhost", socket.gethostname()]]:
    for options in [], ["--noproxy", "*"]:
        subprocess.run(["curl", "-sSfo", "/dev/null", *options, url], check=True)
print("done")""") == "done\n"
    assert len(outside.requests) == 2
    assert {record["resource"] for record in box.decisions("net:connect")} == {"api.test:443"}


def test_a_literal_is_captured_in_either_family_however_it_is_connected(box, serve):
    server = serve(box, "192.0.2.7", tls=False)
    box.hosts["2001:db8::7"] = server.address
    assert box.python("""
import errno, select, socket
for host, authority in [("192.0.2.7",) * 2, ("::ffff:192.0.2.7", "192.0.2.7"),
                        ("2001:db8::7", "[2001:db8::7]")]:
    for blocking in True, False:
        s = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        s.setblocking(blocking)
        assert s.connect_ex((host, 8123)) == (0 if blocking else errno.EINPROGRESS)
        select.select([], [s], [])
        assert s.connect_ex((host, 8123)) == (errno.EISCONN if blocking else 0)
        assert s.getpeername()[:2] == (host, 8123), s.getpeername()
        # From any other address, closed connections would keep their ports for a minute.
        assert s.getsockname()[0] in ("127.0.0.1", "::ffff:127.0.0.1", "::1")
        s.setblocking(True)
        s.sendall(f"GET / HTTP/1.1\\r\\nHost: {authority}:8123\\r\\n\\r\\n".encode())
        print(s.recv(99).split()[1].decode())""").split() == ["200"] * 6
    assert len(server.requests) == 6


@needs_namespaces("without them, the send itself fails")
def test_datagrams_go_nowhere_and_fail_at_once(box):
    assert box.python("""
import errno, socket
def failure(action):
    try:
        action()
    except OSError as error:
        return errno.errorcode[error.errno]
for family, host in (socket.AF_INET, "192.0.2.7"), (socket.AF_INET6, "2001:db8::7"):
    s = socket.socket(family, socket.SOCK_DGRAM)
    s.settimeout(30)
    print(failure(lambda: s.sendto(b"x", (host, 443))))
    s.connect((host, 443))
    s.send(b"x")
    print(s.getsockname()[0], s.getpeername()[:2] == (host, 443), failure(lambda: s.recv(9)))
""").split() == ["ENETUNREACH", "198.18.0.1", "True", "ECONNREFUSED",
                 "ENETUNREACH", "::1", "True", "ECONNREFUSED"]
    assert box.decisions("net:connect") == []


@needs_landlock("with namespaces, the refusal comes after the send")
def test_datagrams_cannot_be_sent(box):
    assert box.python("""
import errno, socket
for family, host in (socket.AF_INET, "192.0.2.7"), (socket.AF_INET6, "2001:db8::7"):
    s = socket.socket(family, socket.SOCK_DGRAM)
    s.connect((host, 443))
    print(s.getsockname()[0], s.getpeername()[:2] == (host, 443))
    for send in lambda: s.sendto(b"x", (host, 443)), lambda: s.send(b"x"):
        try:
            send()
        except OSError as error:
            print(errno.errorcode[error.errno])
""").split() == ["198.18.0.1", "True", "ENETUNREACH", "ENOTCONN",
                 "::1", "True", "ENETUNREACH", "ENOTCONN"]


def test_any_name_server_that_is_connected_to_is_the_boxs_own(box):
    assert box.python(r"""
import socket
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
s.settimeout(30)
s.connect(("192.0.2.53", 53))
s.send(b"id\1\0\0\1\0\0\0\0\0\0\3one\4test\0\0\1\0\1")
print(socket.inet_ntoa(s.recv(512)[-4:]) == socket.gethostbyname("one.test"))""") == "True\n"


@needs_namespaces("without them, only the monitor can reach the capture socket")
def test_going_around_the_monitor_gains_nothing(box, serve):
    allowed, barred = serve(box, "open.test", tls=False), serve(box, "closed.test", tls=False)
    box.policy += forbid("closed", "net:connect", 'context.input.host == "closed.test"')
    assert box.python("""
import errno, socket
def ask(name, mark=b"\\0box1\\0"):
    s = socket.create_connection(("127.0.0.1", 1022))
    address = socket.inet_pton(socket.AF_INET6, "::ffff:" + socket.gethostbyname(name))
    request = f"GET / HTTP/1.1\\r\\nHost: {name}\\r\\n\\r\\n".encode()
    s.sendall(mark + b"\\0\\x50" + address + request)
    try:
        return s.recv(99)[9:12].decode() or "closed"
    except ConnectionResetError:
        return "closed"
print(ask("open.test"), ask("closed.test"), ask("open.test", b"broken"))
try:
    socket.socket().sendto(b"x", socket.MSG_FASTOPEN, (socket.gethostbyname("closed.test"), 80))
except OSError as error:
    print(errno.errorcode[error.errno])""").split() == ["200", "403", "closed", "ENETUNREACH"]
    assert (len(allowed.requests), len(barred.requests)) == (1, 0)


def test_the_gateway_still_serves_after_a_sweep_of_ports(box, serve):
    server = serve(box, "api.test")
    box.hosts["192.0.2.7"] = server.address
    box.policy += forbid("sweep", "net:connect", 'context.input.host == "192.0.2.7"')
    box.python("""
import socket, subprocess
for port in range(1, 3000):
    socket.create_connection(("192.0.2.7", port)).close()
subprocess.run("curl -sSf --retry 5 --retry-all-errors --noproxy '*' https://api.test/",
               shell=True, check=True)""")
    assert len(server.requests) == 1


def test_a_tools_connections_are_captured_too(box, serve):
    server = serve(box, "api.test")
    box.tables += '[tool.fetch]\ncommand = ["curl"]\n'
    box.output("curl -sSf --noproxy '*' https://api.test/")
    assert len(server.requests) == 1
    assert [record["verdict"] for record in box.decisions("shell:spawn")] == ["permit"]


def test_nothing_outside_can_use_the_gateway(box, serve):
    server = serve(box, "api.test")
    box.bind("TOKEN", TOKEN, "api.test", extra='secret.inject = "always"')

    def listening():
        return {(line.split()[1], line.split()[9]) for kind in ("tcp", "tcp6", "udp", "udp6")
                for line in Path("/proc/net", kind).read_text().splitlines()[1:]
                if line.split()[3] in ("0A", "07")}

    before = listening()
    with box.start("curl -sSfo /dev/null https://api.test/; echo $HTTPS_PROXY; read") as running:
        proxy = running.stdout.readline().strip()
        assert proxy.startswith("http://127.0.0.1:") and listening() == before
        borrowed = subprocess.run(["curl", "-sk", "-x", proxy, "https://api.test/"], env=box.env)
    assert borrowed.returncode == 7  # Could not connect.
    assert len(server.requests) == 1


def test_a_gateway_with_no_descriptor_to_spare_rests_and_then_accepts(inside):
    server = inside.serve(H1, tls=False)
    round_trip(first := inside.client(tls=False), server)
    gateway, port = inside.gateway(), inside.proxy_port()
    limits = resource.prlimit(gateway, resource.RLIMIT_NOFILE)
    resource.prlimit(gateway, resource.RLIMIT_NOFILE, (3, limits[1]))
    late = Http1(Link(inside.dial("127.0.0.1", port)))
    round_trip(first, server)
    until(lambda: Path(f"/proc/{gateway}/stat").read_text().split()[2] == "S")
    resource.prlimit(gateway, resource.RLIMIT_NOFILE, limits)
    call = late.request("http://api.test/late")
    server.next().reply()
    assert call.rest() == b"ok"
