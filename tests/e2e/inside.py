"""A running box that opens connections on demand and hands them to the test, to use with `wire`."""

import json
import re
import select
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

import wire
from harness import PATIENCE, SANITIZED, descendants
from wire import H1, H2, Link, until

TOKEN = "made-up-4be07a91c6d2"
NAMES = {H1: "h1", H2: "h2"}

each_version = pytest.mark.parametrize("version", [H1, H2], ids=NAMES.get)
each_pair = pytest.mark.parametrize(  # What the client speaks, and what the server does.
    "near, far", [(H1, H1), (H1, H2), (H2, H1), (H2, H2)], ids=NAMES.get)
each_crossing = pytest.mark.parametrize(  # Each version on each side, in half the time.
    "near, far", [(H1, H2), (H2, H1)], ids=NAMES.get)

AGENT = """
import json, socket, subprocess
test = socket.socket(fileno=0)
while order := test.recv(1 << 16):
    order = json.loads(order)
    if isinstance(order, str):
        done = subprocess.run(["bash", "-c", order], stdin=subprocess.DEVNULL, capture_output=True,
                              text=True, errors="replace")
        test.send(json.dumps([done.returncode, done.stdout, done.stderr]).encode())
    else:
        with socket.create_connection(tuple(order)) as link:
            socket.send_fds(test, [b"0"], [link.fileno()])
"""


class Inside:
    """The box starts at the first use, so set it up before that."""

    def __init__(self, box):
        self.box, self.process, self.wrapper = box, None, []
        self.trust, self.proxy = {}, None

    def serve(self, version, name="api.test", tls=True):
        server = wire.Server(version, self.box.authority.server_context([name]) if tls else None)
        self.box.hosts[name] = server.address
        return server

    def _order(self, order):
        if not self.process:
            self.box.save()
            self.control, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with far, open(self.box.root / "stderr", "w") as errors:
                self.process = subprocess.Popen(
                    [*self.wrapper, *self.box.argv('exec python3 -Sc "$0"', AGENT)], stdin=far,
                    stderr=errors, env=self.box.env, cwd=self.box.home, start_new_session=True)
        self.control.send(json.dumps(order).encode())

    def _answer(self):
        self.control.settimeout(PATIENCE)
        data, handles, _, _ = socket.recv_fds(self.control, 1 << 20, 1)
        assert data, "the box ended"
        return json.loads(data), handles

    def launch(self, script):
        """Starts a bash script, whose status, output and errors result() gives."""
        self._order(script)

    def result(self):
        poll = select.poll()
        poll.register(self.control, select.POLLIN)
        until(lambda: poll.poll(0))
        return self._answer()[0]

    def output(self, script=None):
        if script:
            self.launch(script)
        status, output, errors = self.result()
        assert status == 0, (status, output, errors)
        return output

    def dial(self, host="api.test", port=443, proxy=False):
        """A socket that was connected inside the box: captured, or through CONNECT."""
        self._order(["127.0.0.1", self.proxy_port()] if proxy else [host, port])
        handle = socket.socket(fileno=self._answer()[1][0])
        if proxy:
            handle.settimeout(PATIENCE)
            handle.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n".encode())
            assert b" 200 " in handle.recv(999)
        return handle

    def proxy_port(self):
        self.proxy = self.proxy or int(self.output("echo ${https_proxy##*:}"))
        return self.proxy

    def link(self, version=H1, host="api.test", tls=True, proxy=False, server_name=None):
        if not tls:
            return Link(self.dial(host, 80, proxy))
        if version not in self.trust:
            self.output('cp "$SSL_CERT_FILE" trusted.pem')
            self.trust[version] = ssl.create_default_context(
                cafile=self.box.workspace / "trusted.pem")
            self.trust[version].set_alpn_protocols([version])
        self.trust[version].check_hostname = not server_name
        link = Link(self.dial(host, 443, proxy), self.trust[version],
                    server_hostname=server_name or host)
        until(lambda: link.ready or link.ending)
        assert link.handle.selected_alpn_protocol() == version
        return link

    def client(self, version=H1, host="api.test", tls=True, **options):
        return wire.PROTOCOLS[version](self.link(version, host, tls, **options), host=host,
                                       scheme="https" if tls else "http")

    def bearer(self):
        """The field that carries the placeholder of $TOKEN."""
        return {"authorization": "Bearer " + self.output("echo -n $TOKEN")}

    def denials(self):
        return self.output('tail -c 30000 "$BOX_DENIALS"')

    def gateway(self):
        pid, = [pid for pid, name in descendants(self.process.pid).items() if name == "box-gateway"]
        return pid

    def assert_peak_below(self, mebibytes):
        status = Path(f"/proc/{self.gateway()}/status").read_text()
        peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10
        assert SANITIZED or peak < mebibytes, f"{peak} MiB"  # The sanitizer keeps what is freed.

    def stop(self):
        """A gateway that died, or a sanitizer that spoke, fails the test."""
        wire.close_all()
        if self.process:
            self.control.close()
            try:
                status = self.process.wait(PATIENCE)
            finally:
                self.process.kill()
            errors = (self.box.root / "stderr").read_text(errors="replace")
            assert status == 0 and "Sanitizer" not in errors and TOKEN not in errors, errors
