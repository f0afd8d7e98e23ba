import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import ISOLATION, PROJECT, Box
from inside import Inside
from standin import Authority, StandIn

SCRATCH = Path(os.environ["BOX_TEST_SCRATCH"])
LEFT_OUT = []


def pytest_configure(config):
    config.addinivalue_line("markers", "only_with(isolation, reason): see needs_namespaces")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    for item in list(items):
        for mark in item.iter_markers("only_with"):
            if mark.args[0] != ISOLATION:
                items.remove(item)
                LEFT_OUT.append(f"only with {mark.args[0]}: {item.nodeid}: {mark.args[1]}")
                break


def pytest_terminal_summary(terminalreporter):
    for line in LEFT_OUT:
        terminalreporter.write_line(line)


def pytest_sessionstart():
    assert os.getuid() != 0, "these tests run as an ordinary user: use tests/e2e/run.py"


@pytest.fixture(scope="session")
def authority():
    return Authority(Path(tempfile.mkdtemp(dir=SCRATCH)))


def box_under(parent, authority):
    root = Path(tempfile.mkdtemp(dir=parent)).resolve()
    yield Box(root, authority)
    subprocess.run(["chmod", "-R", "u+rwX", root], check=False)
    shutil.rmtree(root)


@pytest.fixture
def box(authority):
    yield from box_under(SCRATCH, authority)


@pytest.fixture(params=["elsewhere", "in_tmp"])
def box_anywhere(request, authority):
    """A home inside /tmp lies below the sandbox's own scratch space, which must not open it."""
    yield from box_under("/tmp" if request.param == "in_tmp" else SCRATCH, authority)


@pytest.fixture
def serve(authority):
    """serve(box, "slack.test") starts a stand-in and routes the name to it."""
    servers = []

    def start(box, name, tls=True):
        servers.append(StandIn(authority.server_context([name]) if tls else None))
        box.hosts[name] = servers[-1].address
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def inside(box):
    running = Inside(box)
    yield running
    running.stop()


@pytest.fixture(scope="session")
def program():
    """program("name") builds programs/name.c as a static binary, and gives its bytes."""
    built = {}

    def build(name):
        if name not in built:
            binary = SCRATCH / name
            subprocess.run(["cc", "-O1", "-static", "-pthread", "-D_GNU_SOURCE", "-o", binary,
                            PROJECT / "tests/e2e/programs" / f"{name}.c"], check=True)
            built[name] = binary.read_bytes()
        return built[name]

    return build
