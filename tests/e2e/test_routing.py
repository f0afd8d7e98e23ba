"""Where connections go: addresses, the machine's loopback, proxies, passthroughs and open ports."""

import contextlib
import json
import os
import queue
import shlex
import socket
import socketserver
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE, PERMIT_LAUNCHES, PROJECT, forbid, permit, wait_until, wrapped
from standin import StandIn

TOKEN = "made-up-41d6b0f39a7e"
STATUS = "curl -s -o /dev/null -w '%{http_code}\\n'"
CAPTURED = "--noproxy '*'"
BOTH_WAYS = pytest.mark.parametrize("way", ["", CAPTURED], ids=["proxied", "captured"])
FIRST, SECOND, LINK_LOCAL = "192.0.2.10", "192.0.2.11", "169.254.77.7"  # Those of island.py.


def set_keys(box, **keys):
    box.gateway += "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def run_with_socket(box, path, script):
    box.save()
    box.config.write_text(
        box.config.read_text().replace("[agent]\n", f'[agent]\nsockets = ["{path}"]\n'))
    return box.run_saved(script)


def on_island(box, script, zone):
    """The run, the names that were looked up, and the addresses that were connected to."""
    report = box.root / "island.json"
    result = box.run(script, wrapper=[sys.executable, PROJECT / "tests/e2e/programs/island.py",
                                      report, json.dumps(zone)])
    assert report.exists(), result
    seen = json.loads(report.read_text())
    return result, set(seen["lookups"]), seen["connections"]


@pytest.fixture
def listen():
    """listen(function) calls it with each connection to a new loopback port, and gives the port."""
    servers = []

    def start(function):
        server = socketserver.ThreadingTCPServer(
            ("127.0.0.1", 0), lambda connection, *_: function(connection))
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server.server_address[1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def copy(source, sink):
    try:
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        pass


@BOTH_WAYS
def test_a_refused_name_is_never_looked_up(box, way):
    box.policy += forbid("closed", "net:connect", 'context.input.host == "closed.test"')
    result, lookups, connections = on_island(
        box, f"""getent hosts idle.test >/dev/null
        for host in open.test closed.test CLOSED.test. absent.test; do
            {STATUS} {way} http://$host/
        done""", {"open.test": [FIRST], "closed.test": [SECOND], "idle.test": [SECOND]})
    assert result.stdout.split() == ["200", "403", "403", "502"], result
    assert (lookups, connections) == ({"open.test", "absent.test"}, [FIRST])


def test_a_name_is_not_looked_up_once_its_permit_has_lapsed(box):
    box.write("~/customers/list.csv", "Ada Example")
    box.policy += forbid("data_stays", "net:connect", """temporal { formerly within 24h
        Box::Action::"fs:read"::response{ input.path like "~/customers/*" } }""")
    box.write("ask.py", """
import http.client, os
early, late = (http.client.HTTPSConnection(name) for name in ("early.test", "late.test"))
def ask(link):
    link.request("GET", "/")
    print(link.getresponse().status)
early.connect(), late.connect()
ask(early)
open(os.path.expanduser("~/customers/list.csv")).close()
ask(late)
""")
    result, lookups, _ = on_island(box, "python3 ask.py", {})
    assert (result.stdout.split(), lookups) == (["502", "403"], {"early.test"}), result


@BOTH_WAYS
def test_only_the_address_that_was_judged_is_dialled(box, way):
    box.policy += forbid("second", "net:connect",
                         f'context.input has ip && context.input.ip == "{SECOND}"')
    result, _, connections = on_island(box, f"{STATUS} {way} http://moving.test/;" * 2,
                                       {"moving.test": [FIRST, SECOND]})
    assert result.stdout.split() == ["200", "403"] and "second" in result.stderr, result
    assert connections == [FIRST]


def test_an_odd_spelling_of_an_address_is_refused_or_judged_as_that_address(box):
    box.policy += forbid("second", "net:connect", f'context.input.host == "{SECOND}"')
    box.write("ask.py", """
import os, socket, sys
for host in sys.argv[1:]:
    s = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
    s.sendall(f"GET http://{host}/ HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n".encode())
    print(s.recv(99).split()[1].decode())""")
    doubtful = ["3221225995", "0xc000020b", "0300.0.2.11", "192.0.523", f"{SECOND}.",
                f"{FIRST}@{SECOND}", "192.0.2.1%31"]
    expected = {FIRST: "200", **dict.fromkeys(doubtful, "400"),
                **dict.fromkeys([SECOND, f"[::ffff:{SECOND}]", "[::FFFF:c000:20b]"], "403")}
    result, lookups, connections = on_island(box, f"python3 ask.py {shlex.join(expected)}", {})
    assert dict(zip(expected, result.stdout.split())) == expected, result
    assert (lookups, connections) == (set(), [FIRST])


@pytest.mark.parametrize("allowed", [False, True])
def test_link_local_needs_its_key_and_loopback_is_never_reached_by_a_lookup(box, allowed):
    set_keys(box, allow_link_local=allowed)
    box.hosts["routed.test"] = LINK_LOCAL
    hosts = f"open.test loop.test zero.test {LINK_LOCAL} link.test routed.test"
    result, _, connections = on_island(
        box, f"for host in {hosts}; do {STATUS} {CAPTURED} http://$host/; done",
        {"open.test": [FIRST], "loop.test": ["127.0.0.1"], "zero.test": ["0.0.0.0"],
         "link.test": [LINK_LOCAL]})
    assert result.stdout.split() == ["200", "403", "403"] + ["200" if allowed else "403"] * 3
    assert connections == [FIRST] + [LINK_LOCAL] * 3 * allowed
    assert ("allow_link_local" in result.stderr) != allowed


@BOTH_WAYS
def test_of_two_servers_on_the_machine_only_the_permitted_one_is_reached(box, serve, way):
    permitted, other = serve(box, "a.test", tls=False), serve(box, "b.test", tls=False)
    box.policy = PERMIT_LAUNCHES + permit("http:request") + permit(
        "net:connect", when='context.input.host == "host.box.internal" && '
        f"context.input.port == {permitted.server_port}")
    result = box.run(f"""{STATUS} {way} http://host.box.internal:{permitted.server_port}/
        {STATUS} {way} http://host.box.internal:{other.server_port}/
        {STATUS} {way} http://localhost:{permitted.server_port}/""")
    assert result.stdout.split() == ["200", "403", "000"], result
    assert (len(permitted.requests), len(other.requests)) == (1, 0)


class Proxy:
    """An upstream proxy that leads every CONNECT to one server, or else just sends `canned`."""

    def __init__(self, server):
        self.server, self.asked, self.canned = server, [], None

    def __call__(self, connection):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
            head += byte
        self.asked.append(head.decode().removesuffix("\r\n\r\n"))
        if self.canned:
            connection.sendall(self.canned)
            return
        with socket.create_connection(self.server.server_address) as onward:
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=copy, args=(onward, connection), daemon=True).start()
            copy(connection, onward)


@pytest.fixture
def proxy(box, authority, listen):
    """The only way to api.test, whose certificate is from a private CA."""
    proxy = Proxy(StandIn(authority.server_context(["api.test"])))
    proxy.url = f"http://127.0.0.1:{listen(proxy)}"
    yield proxy
    proxy.server.close()


@BOTH_WAYS
def test_a_mandatory_proxy_and_a_private_ca_work_once_both_are_configured(box, proxy, way):
    box.bind("TOKEN", TOKEN, "api.test", extra='secret.inject = "always"')
    fetch = f"curl -sS {way} https://api.test/"
    assert '"ok"' not in box.run(fetch).stdout and proxy.asked == []

    set_keys(box, upstream_proxy=proxy.url)
    box.save()
    box.config.write_text(box.config.read_text().replace("ca_files", "# ca_files"))
    untrusted = box.run_saved(fetch).stdout
    assert "certificate" in untrusted and "api.test" in untrusted and proxy.server.requests == []

    assert box.output(fetch) == '{"ok":true}'
    assert set(proxy.asked) == {"CONNECT api.test:443 HTTP/1.1\r\nHost: api.test:443"}
    assert [request.headers["authorization"] for request in proxy.server.requests] == [
        f"Bearer {TOKEN}"]


def test_the_proxy_hears_nothing_of_a_refused_or_a_routed_name(box, proxy, serve):
    set_keys(box, upstream_proxy=proxy.url)
    routed = serve(box, "routed.test")
    box.policy += forbid("closed", "net:connect", 'context.input.host == "closed.test"')
    assert box.output(f"""for host in closed.test routed.test api.test; do
        {STATUS} {CAPTURED} https://$host/; done""").split() == ["403", "200", "200"]
    assert [head.split()[1] for head in proxy.asked] == ["api.test:443"]
    assert len(routed.requests) == 1


@pytest.mark.parametrize("reply, cause", [(b"HTTP/1.1 407 Who\r\n\r\n", "status 407"),
                                          (b"SSH-2.0-other\r\n", "no HTTP reply")])
def test_a_proxys_refusal_is_explained(box, proxy, reply, cause):
    set_keys(box, upstream_proxy=proxy.url)
    proxy.canned = reply
    shown = box.output(f"curl -s {CAPTURED} -w ' %{{http_code}}' https://api.test/")
    assert "upstream_proxy" in shown and cause in shown and shown.endswith(" 502")


def test_a_proxy_does_not_get_around_a_rule_about_addresses(box):
    """The island's server takes a CONNECT, too, but then carries nothing."""
    set_keys(box, upstream_proxy=f"http://{FIRST}")
    fetch, zone = f"{STATUS} {CAPTURED} https://api.test/", {"api.test": [SECOND]}
    _, lookups, connections = on_island(box, fetch, zone)
    assert (lookups, set(connections)) == (set(), {FIRST})
    box.policy += forbid("second", "net:connect",
                         f'context.input has ip && context.input.ip == "{SECOND}"')
    result, lookups, connections = on_island(box, fetch, zone)
    assert (result.stdout, lookups, connections) == ("403\n", {"api.test"}, [])


TALK = """
import socket, sys
s = socket.create_connection((sys.argv[1], int(sys.argv[2])))
try:
    s.sendall(b"\\0\\1 not HTTP\\n")
    s.shutdown(socket.SHUT_WR)
    print(s.makefile("rb").read())
except OSError:
    print("cut")
"""


def test_a_passthrough_carries_any_bytes_for_its_port_under_net_connect(box, listen):
    heard = []

    def answer(connection):
        if said := connection.makefile("rb").read():
            heard.append(said)
            connection.sendall(b"after the end")

    port = listen(answer)
    box.hosts = dict.fromkeys(["a.db.test", "b.db.test"], f"127.0.0.1:{port}")
    set_keys(box, passthrough=["*.db.test:5432", f"host.box.internal:{port}"])
    box.policy += forbid("not_b", "net:connect", 'context.input.host == "b.db.test"')
    box.write("talk.py", TALK)
    result = box.run(f"""for to in "a.db.test 5432" "host.box.internal {port}" "a.db.test 5433" \\
        "b.db.test 5432"; do python3 talk.py $to; done""")
    assert ["after the end" in line for line in result.stdout.splitlines()] == [
        True, True, False, False], result
    assert "`passthrough`" in result.stderr and "not_b" in result.stderr
    assert heard == [b"\0\1 not HTTP\n"] * 2 and box.decisions("http:request") == []


def test_what_is_written_to_a_passthrough_just_before_the_exit_arrives_or_is_reset(box, listen):
    size, heard, may_read = 12_000_000, queue.SimpleQueue(), threading.Event()

    def read_slowly(connection):
        may_read.wait(PATIENCE)
        count = 0
        try:
            while data := connection.recv(1 << 16):
                count += len(data)
                time.sleep(0.001)
            heard.put(count)
        except ConnectionResetError:
            heard.put("reset")

    box.hosts["db.test"] = f"127.0.0.1:{listen(read_slowly)}"
    set_keys(box, passthrough=["db.test:9000"])
    box.output("timeout 1 cat /dev/zero >/dev/tcp/db.test/9000; true")
    may_read.set()
    assert heard.get(timeout=PATIENCE) == "reset"
    box.output(f"head -c {size} /dev/zero >/dev/tcp/db.test/9000")
    assert heard.get(timeout=PATIENCE) == size


def test_a_passthrough_goes_through_the_proxy_and_keeps_an_early_greeting(box, proxy):
    set_keys(box, upstream_proxy=proxy.url, passthrough=["mail.test:25"])
    proxy.canned = b"HTTP/1.0 200 OK\r\nVia: test\r\n\r\n220 ready\n"
    assert box.output("cat </dev/tcp/mail.test/25") == "220 ready\n"
    assert [head.split()[1] for head in proxy.asked] == ["mail.test:25"]


def test_a_server_on_the_machines_ipv6_loopback_is_reached_too(box):
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as listener:
        listener.settimeout(PATIENCE)
        port = listener.getsockname()[1]
        set_keys(box, passthrough=[f"host.box.internal:{port}"])
        with box.start(f"cat </dev/tcp/host.box.internal/{port}") as running:
            with listener.accept()[0] as connection:
                connection.sendall(b"hello")
            assert running.stdout.read() == "hello"


@BOTH_WAYS
def test_through_a_passthrough_a_client_verifies_the_servers_own_certificate(box, serve, way):
    serve(box, "pinned.test"), serve(box, "api.test")
    set_keys(box, passthrough=["pinned.test:443"])
    issuers = [line for line in box.output(
        f"curl -sSfv {way} https://pinned.test/ https://api.test/ 2>&1").splitlines()
        if "issuer:" in line]
    assert len(issuers) == 2 and "stand-in ca" in issuers[0] and "Boxwood CA" in issuers[1]


@pytest.fixture
def sshd(box, listen):
    """Serves a repository at git.test:22 to the key in ~/.ssh. Gives the socket of its agent."""
    box.outside(f"""mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
        cd {box.root}; ssh-keygen -q -t ed25519 -N '' -f host_key
        echo "git.test $(cat host_key.pub)" >{box.workspace}/known_hosts
        echo 'git:x:{os.getuid()}:{os.getgid()}::{box.root}:/bin/sh' >passwd
        git init -q repo; echo served >repo/file; git -C repo add file
        git -C repo -c user.name=Test -c user.email=test@example.test commit -qm First""")
    # The server sees an account that has a shell, which the test's own user may lack.
    command = (f"mount --bind {box.root}/passwd /etc/passwd && exec unshare "
               f"--map-user={os.getuid()} --map-group={os.getgid()} /usr/sbin/sshd -i -f /dev/null "
               f"-E {box.root}/sshd.log -h {box.root}/host_key -o StrictModes=no "
               f"-o AuthorizedKeysFile={box.home}/.ssh/id_ed25519.pub")
    port = listen(lambda connection: subprocess.run(
        ["unshare", "-Urm", "sh", "-c", command], stdin=connection, stdout=connection))
    box.hosts["git.test"] = f"127.0.0.1:{port}"
    path = box.env["SSH_AUTH_SOCK"] = box.agent_env["SSH_AUTH_SOCK"] = str(box.root / "agent")
    box.agent_env["GIT_SSH_COMMAND"] = (
        f"ssh -F /dev/null -o BatchMode=yes -o UserKnownHostsFile={box.workspace}/known_hosts")
    with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_until(lambda: os.path.exists(path))
            box.outside("ssh-add ~/.ssh/id_ed25519")
            yield path
        finally:
            agent.terminate()


def test_git_works_over_ssh_once_granted_and_the_key_stays_unreadable(box, sshd):
    clone = "git clone -q git@git.test:repo copy"
    result = box.run(clone)
    assert result.returncode != 0 and "`passthrough`" in result.stderr, result

    set_keys(box, passthrough=["git.test:22"])
    result = box.run(clone)
    assert result.returncode != 0 and "Permission denied (publickey" in result.stderr, result
    assert not (box.workspace / "copy").exists()

    result = run_with_socket(box, sshd, f"{clone} && cat copy/file && cat ~/.ssh/id_ed25519")
    assert result.stdout == "served\n" and "credential store" in result.stderr, result


def test_an_ssh_agent_signs_only_once_its_socket_is_listed(box, sshd):
    box.outside("cp ~/.ssh/id_ed25519.pub key.pub; echo text >message; ln $SSH_AUTH_SOCK agent")
    sign = "SSH_AUTH_SOCK=$PWD/agent ssh-keygen -q -Y sign -n test -f key.pub message"
    result = box.run(sign)
    assert result.returncode != 0 and "`sockets`" in result.stderr, result
    assert not (box.workspace / "message.sig").exists()
    assert run_with_socket(box, sshd, sign).returncode == 0
    box.outside("ssh-keygen -Y check-novalidate -n test -s message.sig <message")


def free_ports(count):
    held = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in held]
    for listener in held:
        listener.close()
    return ports


def exchange(port, data):
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


REVERSING = """
import socket, sys, threading
def serve(listener):
    while True:
        with listener.accept()[0] as connection:
            connection.sendall(connection.makefile("rb").read()[::-1])
for host, port in zip(["127.0.0.1", "::1", "0.0.0.0"], sys.argv[1:]):
    listener = socket.create_server((host, int(port)),
                                    family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
"""


def test_a_published_port_answers_on_the_machines_loopback_and_no_other_does(box):
    v4, v6, unlisted, idle = free_ports(4)
    set_keys(box, publish=[v4, v6, idle])
    with box.start('python3 -c "$0" "$@"', REVERSING, v4, v6, unlisted) as running:
        assert running.stdout.readline() == "ready\n"
        messages = [os.urandom(size) for size in [0, 8 << 20, *range(1, 40)]]
        with ThreadPoolExecutor(20) as pool:
            for port in v4, v6:
                replies = pool.map(exchange, [port] * len(messages), messages)
                assert all(reply[::-1] == message for reply, message in zip(replies, messages))
        with pytest.raises(ConnectionResetError):
            socket.create_connection(("127.0.0.1", idle), PATIENCE).recv(1)
        for address in ("127.0.0.1", unlisted), ("127.0.0.2", v4):
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(address)
    with pytest.raises(ConnectionRefusedError):
        exchange(v4, b"")


def test_connections_to_a_published_port_leave_the_sandbox_some_descriptors(box):
    port, = free_ports(1)
    set_keys(box, publish=[port])
    box.argv = wrapped(box.argv, "prlimit", "--nofile=384:384")
    server = f"""if True:
        import socket, time
        server = socket.create_server(("127.0.0.1", {port}), backlog=500)
        print("ready", flush=True)
        held = [server.accept() for _ in range(180)]
        input()
        time.sleep(0.3)  # For the rest to be let in, if they are going to be.
        socket.socket(socket.AF_UNIX).bind("door")
        print("bound")"""
    with box.start('python3 -c "$0"', server) as running, contextlib.ExitStack() as clients:
        assert running.stdout.readline() == "ready\n"
        for _ in range(220):
            clients.enter_context(socket.create_connection(("127.0.0.1", port)))
        assert running.communicate("\n", PATIENCE)[0] == "bound\n"


def test_what_a_server_wrote_just_before_it_exited_is_delivered(box):
    port, = free_ports(1)
    set_keys(box, publish=[port])
    with box.start('python3 -c "$0"', f"""
import socket
listener = socket.create_server(("127.0.0.1", {port}))
print(flush=True)
listener.accept()[0].sendall(bytes(4 << 20))""") as running:
        running.stdout.readline()
        assert len(exchange(port, b"")) == 4 << 20


def test_a_port_that_cannot_be_published_stops_the_start(box):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        set_keys(box, publish=[port])
        result = box.run("echo ran")
    assert (result.returncode, result.stdout) == (1, "")
    assert f"publish port {port}" in result.stderr and "stop what listens" in result.stderr
    assert box.output("echo ran") == "ran\n"


def test_what_goes_around_the_policy_is_disclosed_at_the_start(box):
    def disclosed():
        box.save()
        result = subprocess.run([word for word in box.argv("true") if word != "--quiet"],
                                env=box.env, capture_output=True, text=True, check=True,
                                stdin=subprocess.DEVNULL, timeout=PATIENCE)
        return [line.split(": ", 2)[1:] for line in result.stderr.splitlines()
                if "[gateway]" in line]

    assert disclosed() == []
    port, = free_ports(1)
    set_keys(box, passthrough=["git.test:22"], publish=[port], allow_link_local=True,
             upstream_proxy="http://proxy.test:3128")
    lines = disclosed()
    assert [subject.removeprefix("[gateway] ") for subject, _ in lines] == [
        "passthrough git.test:22", f"publish 127.0.0.1:{port}", "allow_link_local",
        "upstream_proxy proxy.test:3128"]
    assert "it resolves names" in lines[-1][1]
    box.policy += forbid("v6", "net:connect", "context.input has ip6")
    assert "names are resolved here" in disclosed()[-1][1]
