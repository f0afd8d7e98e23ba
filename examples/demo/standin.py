"""A local HTTP or HTTPS server that stands in for a real service, and records what reaches it."""

import ssl
import subprocess
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Callable, Optional, Sequence


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]  # Names in lower case.
    body: bytes


@dataclass
class Reply:
    status: int = 200
    body: bytes = b'{"ok":true}'
    content_type: str = "application/json"


class Authority:
    """A throw-away certificate authority, kept in one directory."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.certificate = directory / "ca.pem"
        self._make("ca", "ca", "-addext", "keyUsage=critical,keyCertSign")

    def _make(self, stem: str, role: str, *options: str) -> None:
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-nodes", "-days", "2", "-subj", f"/CN=stand-in {role}",
             "-keyout", f"{stem}.key", "-out", f"{stem}.pem", *options],
            cwd=self.directory, check=True, capture_output=True)

    def server_context(self, names: Sequence[str]) -> ssl.SSLContext:
        stem = "+".join(names)
        if not (self.directory / f"{stem}.pem").exists():
            self._make(stem, "server", "-CA", "ca.pem", "-CAkey", "ca.key",
                       "-addext", "basicConstraints=critical,CA:FALSE",
                       "-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in names))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.directory / f"{stem}.pem", self.directory / f"{stem}.key")
        return context


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # Or each body waits 40 ms behind its head.
    server: "StandIn"

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", "0")))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def answer(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self.read_body())
        self.server.requests.append(request)
        reply = self.server.respond(request)
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, format: str, *args: Any) -> None:
        pass


class StandIn(ThreadingHTTPServer):
    """Serves on a free loopback port, from a thread, until close()."""

    request_queue_size = 128

    def __init__(self, tls: Optional[ssl.SSLContext]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests: list[Request] = []
        self.respond: Callable[[Request], Reply] = lambda request: Reply()
        self.address = f"127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A connection that the box opens and then refuses to use is no fault."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()
