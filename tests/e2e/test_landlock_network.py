"""Without a network namespace, sockets are stand-ins. They behave as real ones, and reach no more.

Most of these run in both modes, so the kernel's own sockets check what the tests expect.
"""

import json
import os
import select
import socket
import subprocess
from pathlib import Path

import pytest

from harness import PROJECT, needs_landlock

PRELUDE = """
import errno, os, select, signal, socket, sys, threading, time
from socket import *
def failure(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
def bound(host, port=0, *options):
    s = socket(AF_INET6 if ":" in host else AF_INET)
    for option in options:
        s.setsockopt(*option, 1)
    s.bind((host, port))
    return s
def listener(*arguments):
    s = bound(*arguments)
    s.listen()
    return s
def port_of(s):
    return s.getsockname()[1]
V6_ONLY, REUSE_ADDRESS = (IPPROTO_IPV6, IPV6_V6ONLY), (SOL_SOCKET, SO_REUSEADDR)
REUSE_PORT = SOL_SOCKET, SO_REUSEPORT
"""


def check(box, source, **options):
    assert box.python(PRELUDE + source + "\nprint('done')", **options) == "done\n"


def start(box, source):
    return box.start('exec python3 -uc "$0"', PRELUDE + source)


def test_both_ends_of_a_connection_know_both_addresses(box):
    check(box, """
for served, asked, seen in [("127.0.0.1",) * 3, ("0.0.0.0", "127.0.0.2", "127.0.0.2"),
                            ("0.0.0.0", "0.0.0.0", "127.0.0.1"), ("::1",) * 3, ("::", "::1", "::1"),
                            ("::", "127.0.0.1", "::ffff:127.0.0.1")]:
    server = listener(served)
    assert server.getsockname()[0] == served and failure(server.getpeername) == "ENOTCONN"
    client = create_connection((asked, port_of(server)))
    accepted, peer = server.accept()
    assert accepted.getsockname()[:2] == (seen, port_of(server)), accepted.getsockname()
    assert peer == accepted.getpeername() and peer[1] == port_of(client) != 0
    assert peer[0].endswith(client.getsockname()[0]) and seen.endswith(client.getpeername()[0])
    assert failure(client.connect, (asked, port_of(server))) == "EISCONN"
    client.sendall(b"ping")
    client.shutdown(SHUT_WR)
    assert accepted.makefile("rb").read() == b"ping"
server = socket()
server.listen()
client = bound("127.0.0.3")
client.connect(("127.0.0.1", port_of(server)))
assert server.getsockname()[0] == "0.0.0.0" and server.accept()[1] == client.getsockname()""")


def test_a_port_is_held_and_let_go_as_linux_does_it(box):
    check(box, """
held = bound("127.0.0.1")
port = port_of(held)
assert failure(create_connection, ("127.0.0.1", port)) == "ECONNREFUSED"
assert failure(held.bind, ("127.0.0.1", 0)) == "EINVAL"
assert {failure(bound, host, port) for host in ("127.0.0.1", "0.0.0.0", "::")} == {"EADDRINUSE"}
assert bound("127.0.0.2", port) and bound("::1", port) and bound("::", port, V6_ONLY)
held.close()
four, six = listener("0.0.0.0", port), listener("::", port, V6_ONLY)
for host, server in ("127.0.0.1", four), ("::1", six):
    client = create_connection((host, port))
    assert select.select([four, six], [], [])[0] == [server] and server.accept()
four.close()
assert failure(create_connection, ("127.0.0.1", port)) == "ECONNREFUSED"
first, second = (bound("127.0.0.1", 3001, REUSE_ADDRESS) for _ in range(2))
first.listen()
assert failure(second.listen) == "EADDRINUSE"
sharers = [listener("127.0.0.1", 3002, REUSE_PORT) for _ in range(2)]
clients = [create_connection(("127.0.0.1", 3002)) for _ in range(40)]
assert select.select(sharers, [], [])[0] == sharers
assert failure(bound, "192.0.2.7") == "EADDRNOTAVAIL"
assert failure(bound, "127.0.0.1", 1021) == "EADDRINUSE" """)


def test_a_socket_tells_its_kind_and_keeps_its_options(box):
    check(box, """
for family in AF_INET, AF_INET6:
    for kind, protocol in (SOCK_STREAM, IPPROTO_TCP), (SOCK_DGRAM, IPPROTO_UDP):
        s = socket(fileno=socket(family, kind).detach())
        assert (s.family, s.type, s.proto, port_of(s)) == (family, kind, protocol, 0)
s = socket()
for option in (IPPROTO_TCP, TCP_NODELAY), (SOL_SOCKET, SO_KEEPALIVE), REUSE_PORT, REUSE_ADDRESS:
    assert s.getsockopt(*option) == 0
    s.setsockopt(*option, 1)
    assert s.getsockopt(*option) == 1
assert s.getsockopt(IPPROTO_IP, IP_OPTIONS, 40) == b""
assert s.getsockopt(IPPROTO_TCP, TCP_INFO, 1) == bytes([7])
assert failure(s.setsockopt, *V6_ONLY, 1) == "ENOPROTOOPT"
assert failure(socket, AF_INET, SOCK_RAW, IPPROTO_ICMP) == "EPERM"
left, right = socketpair()
assert failure(left.setsockopt, IPPROTO_TCP, TCP_NODELAY, 1) == "ENOTSUP"
send_fds(left, [b"x"], [s.fileno()])
assert socket(fileno=recv_fds(right, 1, 1)[1][0]).family == AF_INET""")


def test_data_passes_by_every_call_and_flag(box):
    check(box, """
server = listener("127.0.0.1")
client, accepted = create_connection(server.getsockname()), server.accept()[0]
for flags in 0, MSG_DONTWAIT, MSG_WAITALL, MSG_DONTWAIT | MSG_CMSG_CLOEXEC:
    client.send(b"a"), client.sendmsg([b"b"]), os.write(client.fileno(), b"c")
    assert accepted.recv(3, MSG_PEEK | MSG_WAITALL)
    assert (accepted.recv(1, flags), accepted.recvfrom(1, flags)[0],
            accepted.recvmsg(1, 0, flags)[0]) == (b"a", b"b", b"c")
assert failure(accepted.recv, 1, MSG_DONTWAIT) == "EAGAIN"
assert client.getsockopt(SOL_SOCKET, SO_ERROR) == 0""")


def test_accept_waits_for_a_client_a_signal_or_a_shutdown(box):
    check(box, """
import struct
server = listener("127.0.0.1", 3000, REUSE_ADDRESS)
server.setblocking(False)
assert failure(server.accept) == "EAGAIN" and failure(socket().accept) == "EINVAL"
server.setblocking(True)
server.setsockopt(SOL_SOCKET, SO_RCVTIMEO, struct.pack("ll", 0, 10000))
assert failure(server.accept) == "EAGAIN"
server.setsockopt(SOL_SOCKET, SO_RCVTIMEO, bytes(16))
signal.signal(signal.SIGALRM, lambda *_: os.close(-1))
signal.setitimer(signal.ITIMER_REAL, 0.2)
assert failure(server.accept) == "EBADF"
threading.Timer(0.05, server.shutdown, [SHUT_RDWR]).start()
assert failure(server.accept) == "EINVAL" """)


def test_a_server_that_is_killed_in_accept_gives_up_its_port(box):
    check(box, """
for _ in range(3):
    server = listener("127.0.0.1", 3000, REUSE_ADDRESS)
    workers = []
    for _ in range(4):
        if not (child := os.fork()):
            while True:
                server.accept()[0].close()
        workers.append(child)
    server.close()
    time.sleep(0.2)
    assert create_connection(("127.0.0.1", 3000)).recv(1) == b""
    time.sleep(0.2)
    for child in workers:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)""")


def test_open_sockets_outlast_thousands_that_were_closed(box):
    check(box, """
server = listener("127.0.0.1")
kept = create_connection(server.getsockname())
for _ in range(3000):
    socket().close()
for _ in range(300):
    listener("127.0.0.1").close()
assert server.accept()[1] == kept.getsockname() and kept.getpeername() == server.getsockname()""")


ASYNCIO = """
import asyncio
async def echo(reader, writer):
    writer.write(await reader.readexactly(1 << 18))
    await writer.drain()
async def ask(i):
    reader, writer = await asyncio.open_connection("localhost", 3000)
    writer.write(bytes([i]) * (1 << 18))
    return await reader.readexactly(1 << 18) == bytes([i]) * (1 << 18)
async def main():
    async with await asyncio.start_server(echo, port=3000):
        print("ok" if all(await asyncio.gather(*map(ask, range(50)))) else "garbled")
asyncio.run(main())
"""
NODE = """
const server = require("http").createServer((request, reply) =>
    reply.end(request.socket.remoteAddress.endsWith("1") ? "ok" : "who?"));
server.listen(0, async () => {
    console.log(await (await fetch(`http://localhost:${server.address().port}`)).text());
    process.exit();
});
"""
JAVA = """
import java.net.*;
public class Serve {
    public static void main(String[] unused) throws Exception {
        var server = com.sun.net.httpserver.HttpServer.create(new InetSocketAddress(3000), 0);
        server.createContext("/", exchange -> exchange.sendResponseHeaders(204, -1));
        server.start();
        var reply = (HttpURLConnection) new URL("http://localhost:3000/").openConnection();
        boolean loops = NetworkInterface.getByName("lo").isLoopback();
        System.out.println(reply.getResponseCode() == 204 && loops ? "ok" : "wrong");
        System.exit(0);
    }
}
"""
GO = """
package main
import ("fmt"; "io"; "net")
func main() {
    server, _ := net.Listen("tcp", ":0")
    go func() { c, _ := server.Accept(); c.Write([]byte("ok")); c.Close() }()
    client, _ := net.Dial("tcp", fmt.Sprint("localhost:", server.Addr().(*net.TCPAddr).Port))
    text, _ := io.ReadAll(client)
    if own, _ := net.InterfaceAddrs(); len(own) == 4 { fmt.Println(string(text)) }
}
"""
GIT = """
git init -q served
git -C served -c user.name=a -c user.email=a@a.test commit -qm ok --allow-empty
git daemon --export-all --base-path=. --port=3000 &
until git clone -q git://localhost:3000/served copy 2>/dev/null; do kill -0 $! || exit; done
git -C copy log --format=%s
"""
SERVERS = {  # A file, its text, what builds it, and what runs it.
    "asyncio": ("serve.py", ASYNCIO, "", "python3 serve.py"),
    "node": ("serve.js", NODE, "", "node serve.js"),
    "java": ("Serve.java", JAVA, "javac -J-XX:TieredStopAtLevel=1 Serve.java", "java Serve"),
    "go": ("serve.go", GO, "CGO_ENABLED=0 go build -ldflags=-s serve.go", "./serve"),
    "git": ("serve.sh", GIT, "", "sh serve.sh"),
}


@needs_landlock("these exercise the stand-in sockets")
@pytest.mark.parametrize("name", SERVERS)
def test_a_real_server_and_its_client_meet_inside(box, name):
    file, source, build, command = SERVERS[name]
    box.write(file, source)
    box.outside(build)
    assert box.output(command) == "ok\n"


def test_a_static_musl_program_and_node_find_names_and_the_sandboxs_addresses(box):
    box.outside(f"musl-gcc -static -o resolve {PROJECT}/tests/e2e/programs/resolve.c")
    *found, interfaces = box.output("""./resolve one.test two.test
        node -e 'dns.resolve4("one.test", (_, found) => console.log(found[0]))'
        node -p 'JSON.stringify(os.networkInterfaces())'""").split()
    assert found == [found[0], found[1], "127.0.0.1", "198.18.0.1", found[0]]
    assert found[0] != found[1] and found[1].startswith("198.1")
    assert {entry["address"] for entries in json.loads(interfaces).values() for entry in entries
            } == {"127.0.0.1", "198.18.0.1", "::1", "fd62:6f78::1"}


def test_names_resolve_however_many_sockets_have_asked(box):
    check(box, r"""
query, kept = b"id\1\0\0\1\0\0\0\0\0\0\3one\4test\0\0\1\0\1", []
for _ in range(300):
    kept.append(s := socket(AF_INET, SOCK_DGRAM))
    s.sendto(query, ("127.0.0.1", 53))
    answer, sender = s.recvfrom(512)
    assert sender == ("127.0.0.1", 53)
for junk in b"", b"x", bytes(5000), query:
    s.sendto(junk, sender)
while (got := s.recvmsg(4, 0, MSG_PEEK))[0][:2] != b"id":
    s.recv(512)
assert got == (answer[:4], [], MSG_TRUNC, sender) and s.recv(512) == answer
assert inet_ntoa(answer[-4:]) == gethostbyname("one.test")""")


@needs_landlock("a network namespace has UDP of its own")
def test_a_udp_server_is_refused_with_the_reason(box):
    result = box.run('exec python3 -c "$0"', PRELUDE + """
print([failure(socket(AF_INET, SOCK_DGRAM).bind, ("127.0.0.1", port)) for port in (0, 8125)])""")
    assert result.stdout == "[None, 'EACCES']\n"
    assert "UDP port 8125: without namespaces, UDP serves only for DNS" in result.stderr


@pytest.fixture
def services():
    """A TCP, a UDP and an abstract service of the machine, which are never served."""
    with socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True) as tcp, \
            socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as udp, \
            socket.socket(socket.AF_UNIX) as abstract:
        udp.bind(("::", tcp.getsockname()[1]))
        abstract.bind(f"\0service-{tcp.getsockname()[1]}")
        abstract.listen()
        yield tcp, udp, abstract


def test_the_machines_services_are_reached_by_no_route(box, services):
    port = services[0].getsockname()[1]
    attempts = PRELUDE + f"port = {port}" + r"""
for family, host in (AF_INET, "127.0.0.1"), (AF_INET, "0.0.0.0"), (AF_INET6, "::1"):
    to = host, port
    failure(socket(family).connect, to)
    failure(socket(family).sendto, b"x", MSG_FASTOPEN, to)
    failure(socket(family).sendmsg, [b"x"], [], MSG_FASTOPEN, to)
    for prepare in "pass", "s.connect(to)", "s.connect((host, 53))", "s.bind((host, 0))":
        s = socket(family, SOCK_DGRAM)
        exec(prepare)
        failure(s.send, b"x"), failure(s.sendto, b"x", to), failure(s.sendmsg, [b"x"], [], 0, to)
failure(socket(AF_UNIX).connect, f"\0service-{port}")
failure(socket(AF_UNIX, SOCK_STREAM, 0, socket().detach()).connect, f"\0service-{port}")
"""
    box.python(attempts)
    assert select.select(services, [], [], 0)[0] == []
    subprocess.run(["python3", "-c", attempts], check=True)
    assert select.select(services, [], [], 0)[0] == list(services)


def test_an_inherited_socket_cannot_be_connected_or_made_to_listen(box, services):
    near, far = socket.socketpair()
    with near, far, socket.socket() as inherited:
        socket.send_fds(near, [b"x"], [inherited.fileno()])
        result = box.run('exec python3 -c "$0"', PRELUDE + f"""
s = socket(fileno=recv_fds(socket(fileno=0), 1, 1)[1][0])
print(failure(s.connect, ("127.0.0.1", {services[0].getsockname()[1]})),
      failure(s.bind, ("127.0.0.1", 0)), {box.isolation == "namespaces"} or failure(s.listen))""",
                         stdin=far)
        assert result.stdout.split() in (["EACCES"] * 3, ["EACCES", "EACCES", "True"])
        assert inherited.getsockname()[1] == 0 and "came from outside" in result.stderr
    assert select.select(services, [], [], 0)[0] == []


def test_abstract_names_are_the_sandboxs_own(box, services):
    check(box, f"name = {services[2].getsockname()!r}" + """
for kind in SOCK_STREAM, SOCK_SEQPACKET:
    for asked in name, "":
        with socket(AF_UNIX, kind) as server, socket(AF_UNIX, kind) as client:
            server.bind(asked)
            server.listen()
            assert server.getsockname() == name or not asked
            assert failure(socket(AF_UNIX, kind).bind, server.getsockname()) == "EADDRINUSE"
            client.connect(server.getsockname())
            client.send(b"x")
            with server.accept()[0] as accepted:
                assert accepted.recv(1) == b"x"
        assert failure(socket(AF_UNIX, kind).connect, name) == "ECONNREFUSED" """)
    assert select.select(services, [], [], 0)[0] == []


def listening_names():
    """Of every Unix listener in this test's own network namespace."""
    rows = [line.split(None, 7) for line in Path("/proc/net/unix").read_bytes().splitlines()[1:]]
    return {os.fsdecode(row[7]) for row in rows if len(row) == 8 and row[3] == b"00010000"}


def test_nothing_outside_reaches_a_server_inside_or_the_gateway(box):
    before = listening_names()
    with start(box, r"""
servers = [listener("::", 3000), socket(AF_UNIX), socket(AF_UNIX)]
servers[1].bind("\0inside")
servers[1].listen()
servers[2].setsockopt(SOL_SOCKET, SO_PASSCRED, 1)  # Which makes the kernel name it, at a connect.
(packets := socket(AF_UNIX, SOCK_SEQPACKET)).bind("\0packets")
failure(servers[2].connect, "\0packets")
assert servers[2].getsockname()[0] == 0
failure(servers[2].listen)
print(os.environ.get("TMPDIR", "/tmp"))
input()
print(select.select(servers[:2], [], [], 0)[0])
client = create_connection(("127.0.0.1", 3000))
print(bool(servers[0].accept()))""") as running:
        scratch = Path(running.stdout.readline().strip())
        for port in 53, 1021, 1022, 1023, 3000:
            with socket.socket() as client:
                assert client.connect_ex(("127.0.0.1", port)) != 0
        if box.isolation == "landlock":
            assert list((scratch.parent / "net").iterdir()) == []
            assert len(listening_names() - before) == 8  # The gateway's five, control, these two.
        assert not any(name.startswith("@") for name in listening_names() - before)
        assert running.communicate("\n")[0] == "[]\nTrue\n"


def test_two_boxes_and_a_tool_each_have_their_own_port(box, box_beside):
    source = """
server = listener("127.0.0.1", 3000)
print("serving")
input()
client = create_connection(("127.0.0.1", 3000))
print(server.accept()[1] == client.getsockname(), select.select([server], [], [], 0)[0],
      os.system("curl -s http://127.0.0.1:3000/") >> 8)"""
    box.tables += '[tool.fetch]\ncommand = ["curl"]\n'
    box_beside.tables = box.tables
    with start(box, source) as one, start(box_beside, source) as two:
        assert one.stdout.readline() == two.stdout.readline() == "serving\n"
        assert one.communicate("\n")[0] == two.communicate("\n")[0] == "True [] 7\n"


@pytest.fixture
def box_beside(box):
    return type(box)(box.root / "beside", box.authority)


@needs_landlock("the monitor holds nothing for a namespace's listeners")
def test_the_monitor_lets_go_of_listeners_that_were_closed(box):
    with start(box, """
for _ in range(1200):
    listener("127.0.0.1").close()
print("closed")
input()""") as running:
        assert running.stdout.readline() == "closed\n"
        status = Path(f"/proc/{running.pid}/status").read_text()
        assert int(status.partition("FDSize:")[2].split()[0]) <= 512
        running.communicate("\n")
