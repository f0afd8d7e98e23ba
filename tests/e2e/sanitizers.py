"""A pytest plugin that fails a test during which a sanitizer spoke, in any of box's processes.

tests/sanitized/reports.c writes the file: a count of bytes, and then the text.
"""

import re
import struct
import subprocess
from collections import defaultdict

import pytest

from harness import BINARY, REPORTS

FRAME = re.compile(r"\((\S+)\+(0x[0-9a-f]+)\)")
# No finding: the leak checker's tracer says this if the process is killed during the check.
CUT_SHORT = re.compile(r"==\d+==Unable to get registers from thread \d+\.\n")

seen = 0


def with_symbols(text):
    offsets, names = defaultdict(set), {}
    for module, offset in FRAME.findall(text):
        offsets[module].add(offset)
    for module in offsets:
        if ".so" in module and not module.startswith("/"):
            continue
        found = subprocess.run(["addr2line", "-afpe", module if ".so" in module else BINARY,
                                *offsets[module]], capture_output=True, text=True).stdout
        for offset, name in re.findall(r"^(0x\w+): (\w.*)", found, re.M):
            names[module, int(offset, 16)] = re.sub(r"\S*\.\./| \(discriminator.*", "", name)
    return FRAME.sub(lambda frame: names.get((frame[1], int(frame[2], 16)), frame[0]),
                     text).replace("<null> <null> ", "")


def news():
    global seen
    if not REPORTS.exists():
        return ""
    with REPORTS.open("rb") as file:
        length, = struct.unpack("Q", file.read(8))
        if length == seen:
            return ""
        file.seek(seen, 1)
        text = file.read(min(length - seen, 1 << 16)).decode(errors="replace")
    seen = length
    text = CUT_SHORT.sub("", text)
    return text and "A sanitizer reported:\n" + with_symbols(text)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    if call.when == "teardown" and (text := news()):
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr}\n{text}" if report.longrepr else text


def pytest_sessionfinish(session):
    if text := news():
        print(f"\nAfter the last test: {text}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
