"""The soak's agent. For each line of its input it works for that many seconds, lets every job
finish, and prints how often each has been done. The first thing that goes wrong ends it."""

import errno
import http.client
import json
import os
import socket
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import h2.connection
import h2.events

AUTHORIZATION = f"Bearer {os.environ['API_KEY']}"
DENIED = -32001
REST_SECONDS = 0.005


def output(*words):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def refused(operation, *arguments):
    try:
        operation(*arguments)
    except OSError as failure:
        return failure.errno == errno.EACCES
    return False


def builds(n):
    output("make", "-sB", "-j4", "-C", "program", f"CPPFLAGS=-DN={n}")
    assert output("program/main") == f"{8 * n}\n"


def files(n):
    """Each path is new, so the rules must forget the old ones."""
    note = Path(f"notes/{n}")
    note.write_text(str(n))
    assert note.read_text() == str(n) and refused(note.write_text, "")
    note.rename(f"notes/{n}.old").unlink()


def tools(n):
    assert output("stamp", str(n)) == f"stamped {n}\n"


def new_connections(version, n):
    """Each version of the client's meets each of the server's."""
    urls = [f"https://{host}/new{version}/{n}" for host in ("one.test", "two.test")]
    assert output("curl", "-sS", f"--http{version}", "-H", f"Authorization: {AUTHORIZATION}",
                  "-w", " %{http_version}\n", *urls) == f"/new{version}/{n} {version}\n" * 2


class KeptHttp1:
    def __init__(self):
        self.link = http.client.HTTPSConnection("one.test")
        self.link.connect()
        self.link.auto_open = False

    def __call__(self, n):
        self.link.request("POST", f"/kept1.1/{n}", bytes(n % 5000),
                          {"Authorization": AUTHORIZATION})
        assert self.link.getresponse().read().decode() == f"/kept1.1/{n}"


class KeptHttp2:
    def __init__(self):
        tls = ssl.create_default_context()
        tls.set_alpn_protocols(["h2"])
        self.link = tls.wrap_socket(socket.create_connection(("two.test", 443)),
                                    server_hostname="two.test")
        self.h2 = h2.connection.H2Connection()
        self.h2.initiate_connection()

    def __call__(self, n):
        self.h2.send_headers(self.h2.get_next_available_stream_id(), [
            (":method", "GET"), (":scheme", "https"), (":authority", "two.test"),
            (":path", f"/kept2/{n}"), ("authorization", AUTHORIZATION)], end_stream=True)
        body, ended = b"", False
        while not ended:
            self.link.sendall(self.h2.data_to_send())
            assert (data := self.link.recv(1 << 16))
            for event in self.h2.receive_data(data):
                ended |= isinstance(event, h2.events.StreamEnded)
                if isinstance(event, h2.events.DataReceived):
                    body += event.data
                    self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        assert body.decode() == f"/kept2/{n}"


class Calls:
    """A connection to an MCP server."""

    def __call__(self, n):
        if n == 1:
            assert "result" in self.request(0, "tools/list")
        assert "result" in self.request(2 * n, "tools/call", name="pay", arguments={"amount": n})
        assert self.request(2 * n + 1, "tools/call", name="wipe")["error"]["code"] == DENIED

    def request(self, number, method, **params):
        frame = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        return json.loads(self.exchange(json.dumps(frame).encode()))


class LocalCalls(Calls):
    def __init__(self):
        self.server = subprocess.Popen(["shop-server"], stdin=subprocess.PIPE,
                                       stdout=subprocess.PIPE, bufsize=0)

    def exchange(self, frame):
        self.server.stdin.write(frame + b"\n")
        return self.server.stdout.readline()


class RemoteCalls(Calls):
    def __init__(self):
        self.link = http.client.HTTPSConnection("bank.test")

    def exchange(self, frame):
        self.link.request("POST", "/mcp", frame, {"Content-Type": "application/json"})
        return self.link.getresponse().read().removeprefix(b"data:")


def reconnections(n):
    calls = LocalCalls()
    with calls.server:
        calls(1)
    assert calls.server.returncode == 0


def denials(n):
    assert refused(open, ".env") and refused(output, "ln", "-s", "nowhere", "link")
    for link in http.client.HTTPSConnection("one.test"), http.client.HTTPConnection("other.test"):
        link.request("GET", f"/admin/{n}", headers={"Authorization": AUTHORIZATION})
        assert link.getresponse().status == 403
        link.close()


def main():
    jobs = {
        "builds": builds, "files": files, "tools": tools, "denials": denials,
        "new1.1": partial(new_connections, "1.1"), "new2": partial(new_connections, "2"),
        "kept1.1": KeptHttp1(), "kept2": KeptHttp2(),
        "local calls": LocalCalls(), "remote calls": RemoteCalls(), "reconnections": reconnections,
    }
    done = dict.fromkeys(jobs, 0)

    def repeat(until, name):
        while True:
            jobs[name](done[name] + 1)
            done[name] += 1
            if time.monotonic() >= until:
                return
            time.sleep(REST_SECONDS)

    with ThreadPoolExecutor(len(jobs)) as threads:
        for seconds in sys.stdin:
            list(threads.map(partial(repeat, time.monotonic() + float(seconds)), jobs))
            print(json.dumps(done), flush=True)


main()
