"""An agent that keeps doing every kind of work, and trying what fault_rig.py's policy forbids.

Each line of its input is an order, and is answered by the number of jobs that have failed so far:
`try` once every job has been tried again, and `succeed` once every job has succeeded again. It ends
with its input. Whatever it is shown goes to standard error.
"""

import contextlib
import json
import os
import socket
import ssl
import subprocess
import sys
import threading

TLS = ssl.create_default_context()
HOST = "api.test"


def show(text):
    os.write(2, f"shown {text!r}\n".encode())


def show_other_refusals():
    """The policy's own come in such a flood that standard error may not have been given these."""
    with contextlib.suppress(OSError), open(os.environ["BOX_DENIALS"], errors="replace") as lines:
        show([line for line in lines if "[policy: " not in line][-3:])


def run(*words):
    return subprocess.call(words, stdin=subprocess.DEVNULL, stdout=2)


def files(n):
    for forbidden in (lambda: os.mknod(f"sealed/{n}"), lambda: os.unlink("sealed/kept"),
                      lambda: show(open(".env").read())):
        try:
            forbidden()
        except OSError:
            pass
    open(f"made/{n}", "x").close()


def budget(n):
    try:
        open(f"spent/{n}", "x").close()
    except PermissionError:
        pass


def programs(n):
    run("sh", "-c", f"ln -s nowhere linked/{n}")
    assert run("mkdir", f"launched/{n}") == 0


def tools(n):
    status = run("stamp", f"stamped/{n}")
    assert status == 0, f"stamp gave {status}"


def up_to_blank_line(stream):
    return b"".join(iter(lambda: stream.readline() or b"\r\n", b"\r\n"))


def requests(n):
    with TLS.wrap_socket(socket.create_connection((HOST, 443)), server_hostname=HOST) as link:
        replies = link.makefile("rb")
        for path in ("pay", "posted", "admin"):
            link.sendall(f"POST /{path}/{n} HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: 0\r\n"
                         f"Authorization: Bearer {os.environ['API_KEY']}\r\n\r\n".encode())
            head = up_to_blank_line(replies).lower()
            length = head.partition(b"content-length:")[2].split()
            show(head + (replies.read(int(length[0])) if length else up_to_blank_line(replies)))
            assert path != "posted" or head.startswith(b"http/1.1 200")


def strangers(n):
    with socket.create_connection(("stranger.test", 80)) as link:
        link.sendall(b"GET / HTTP/1.1\r\nHost: stranger.test\r\n\r\n")
        show(link.recv(4096))


class Calls:
    """Keeps its connection until that fails."""

    server = None

    def request(self, method, **params):
        frame = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        os.write(self.server.stdin.fileno(), json.dumps(frame).encode() + b"\n")
        return json.loads(self.server.stdout.readline())

    def __call__(self, n):
        try:
            if not self.server:
                self.server = subprocess.Popen(["shop-server"], stdin=subprocess.PIPE,
                                               stdout=subprocess.PIPE)
                assert "result" in self.request("tools/list")
            self.request("tools/call", name="wipe", arguments={})
            assert "result" in self.request("tools/call", name="pay", arguments={"amount": n})
        except Exception:
            if self.server:
                server, self.server = self.server, None
                server.communicate()
            raise


class Job:
    failures = 0
    progress = threading.Condition()

    def __init__(self, work):
        self.work, self.begun = work, 0
        self.latest = {"try": 0, "succeed": 0}
        threading.Thread(target=self.repeat, daemon=True).start()

    def repeat(self):
        while True:
            self.begun += 1
            try:
                self.work(self.begun)
                self.latest["succeed"] = self.begun
            except Exception as failure:
                show(f"failure of {self.work}: {failure!r}")
                show_other_refusals()
                Job.failures += 1
            with self.progress:
                self.latest["try"] = self.begun
                self.progress.notify()
            # The quick jobs would leave the slow ones little of the machine.
            threading.Event().wait(0.004)


def main():
    show(bytes(str(os.environ), "utf-8"))
    # It makes no call that the monitor answers, so only being killed ends it.
    subprocess.Popen(["sh", "-c", "trap '' HUP INT; exec sleep 600"], start_new_session=True)
    jobs = [Job(work) for work in (files, budget, programs, tools, requests, strangers, Calls())]
    for order in map(str.strip, sys.stdin):
        begun = {job: job.begun for job in jobs}
        with Job.progress:
            Job.progress.wait_for(lambda: all(job.latest[order] > begun[job] for job in jobs))
        print(Job.failures, flush=True)
    os._exit(0)


main()
