"""The server that the gateway's benchmark fetches from, and the two proxies that it is set beside.

Each proxy ends TLS, adds the key, logs, and verifies the server's certificate. The server refuses a
request that lacks the key.
"""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator

HOST, KEY = "api.test", "made-up-key-4f1c9a7be02d6835"
NGINX = "/usr/sbin/nginx"


def make_certificate(home: Path) -> None:
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-days", "2", "-subj", f"/CN={HOST}",
                    "-addext", f"subjectAltName=DNS:{HOST},IP:127.0.0.1",
                    "-keyout", "key.pem", "-out", "cert.pem"],
                   cwd=home, check=True, capture_output=True)
    (home / "both.pem").write_text((home / "key.pem").read_text() + (home / "cert.pem").read_text())


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def listening(home: Path, port: int, *command: str) -> Iterator[int]:
    with (open(home / f"{port}.log", "w") as log,
          subprocess.Popen(command, cwd=home, stdin=subprocess.DEVNULL, stdout=log,
                           stderr=log) as process):
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            else:
                sys.exit(f"{command[0]} did not start:\n{(home / f'{port}.log').read_text()}")
            yield port
        finally:
            process.terminate()


def nginx(home: Path, workers: str, http: str,
          locations: str) -> contextlib.AbstractContextManager[int]:
    port = free_port()
    scratch = "".join(f"{kind}_temp_path {kind}{port};"
                      for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (home / f"{port}.conf").write_text(f"""
        daemon off; pid {port}.pid; worker_processes {workers};
        {"user root;" if os.getuid() == 0 else ""}
        events {{}}
        http {{
            {scratch} {http}
            keepalive_requests 100000000;
            server {{
                listen 127.0.0.1:{port} ssl;
                ssl_protocols TLSv1.3; ssl_certificate cert.pem; ssl_certificate_key key.pem;
                {locations}
            }}
        }}""")
    return listening(home, port, NGINX, "-p", str(home), "-e", "stderr", "-c", f"{port}.conf")


def server(home: Path) -> contextlib.AbstractContextManager[int]:
    """/small is 1 KiB of JSON. Other paths are the files in `served`."""
    small = '{"text": "' + "a few words " * 84 + 'more"}'
    assert len(small) == 1024
    return nginx(home, "1", "access_log off;", f"""
        if ($http_authorization != "Bearer {KEY}") {{ return 401; }}
        location = /small {{ default_type application/json; return 200 '{small}'; }}
        location / {{ root served; }}""")


def nginx_proxy(home: Path, to: int) -> contextlib.AbstractContextManager[int]:
    return nginx(home, "auto", f"""
        access_log access.log;
        upstream api {{ server 127.0.0.1:{to}; keepalive 64; keepalive_requests 100000000; }}""",
                 f"""
        location / {{
            proxy_pass https://api; proxy_http_version 1.1; proxy_max_temp_file_size 0;
            proxy_set_header Connection ""; proxy_set_header Authorization "Bearer {KEY}";
            proxy_ssl_protocols TLSv1.3; proxy_ssl_name {HOST}; proxy_ssl_verify on;
            proxy_ssl_trusted_certificate cert.pem;
        }}""")


def mitmproxy(home: Path, to: int) -> contextlib.AbstractContextManager[int]:
    port = free_port()
    return listening(home, port, "mitmdump", "--listen-host", "127.0.0.1", "-p", str(port),
                     "--mode", f"reverse:https://127.0.0.1:{to}", "--certs", "both.pem",
                     "--set", f"confdir={home}/mitmproxy", "--set", "stream_large_bodies=1m",
                     "--set", "ssl_verify_upstream_trusted_ca=cert.pem",
                     "--modify-headers", f"/~q/Authorization/Bearer {KEY}")
