"""Runs a command in a private network whose addresses and name server are all this script's.

    island.py REPORT ZONE COMMAND...

ZONE is JSON that maps a name to the IPv4 answers that it gets in turn; the last is repeated. Each
address serves HTTP on port 80, and replies with itself. REPORT receives, as JSON, the names that
were looked up and the addresses that were connected to.
"""

import ctypes
import fcntl
import json
import os
import socket
import socketserver
import struct
import subprocess
import sys
import threading
from pathlib import Path

ADDRESSES = ["192.0.2.10", "192.0.2.11", "169.254.77.7"]
CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP, MS_BIND = 0x8914, 0x8916, 1, 0x1000

report, zone, command = Path(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3:]
seen = {"lookups": [], "connections": []}


def isolate():
    uid, gid = os.getuid(), os.getgid()
    libc = ctypes.CDLL(None)
    assert libc.unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS) == 0
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        for number, address in enumerate(ADDRESSES):
            fcntl.ioctl(handle, SIOCSIFADDR, struct.pack(
                "16sH2x4s16x", b"lo:%d" % number, socket.AF_INET, socket.inet_aton(address)))
    settings = report.with_name("resolv.conf")
    settings.write_text("nameserver 127.0.0.1\nsearch .\n")
    assert libc.mount(bytes(settings), b"/etc/resolv.conf", None, MS_BIND, None) == 0


class Names(socketserver.BaseRequestHandler):
    def handle(self):
        query, channel = self.request
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1:at + 1 + size].decode())
            at += 1 + size
        name, record = ".".join(labels), b""
        seen["lookups"].append(name)
        if name in zone and query[at + 1:at + 3] == b"\0\1":
            address = zone[name].pop(0) if len(zone[name]) > 1 else zone[name][0]
            record = struct.pack("!HHHIH", 0xc00c, 1, 1, 0, 4) + socket.inet_aton(address)
        head = struct.pack("!5H", 0x8180 if name in zone else 0x8183, 1, bool(record), 0, 0)
        channel.sendto(query[:2] + head + query[12:at + 5] + record, self.client_address)


class Pages(socketserver.StreamRequestHandler):
    def handle(self):
        address = self.connection.getsockname()[0]
        seen["connections"].append(address)
        while self.rfile.readline().strip():
            pass
        self.wfile.write(f"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{address}\n".encode())


isolate()
for server in (socketserver.UDPServer(("127.0.0.1", 53), Names),
               socketserver.TCPServer(("", 80), Pages)):
    threading.Thread(target=server.serve_forever, daemon=True).start()
status = subprocess.run(command).returncode
report.write_text(json.dumps(seen))
sys.exit(status)
