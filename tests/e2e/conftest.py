import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import PROJECT, SHARED, Box
from inside import Inside
from standin import Authority, StandIn

SCRATCH = Path(os.environ["BOX_TEST_SCRATCH"])

pytest_plugins = ["modes", "sanitizers"]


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
    def build(name):
        if not (SHARED / name).exists():
            subprocess.run(["cc", "-O1", "-static", "-pthread", "-D_GNU_SOURCE", "-o",
                            SCRATCH / name, PROJECT / f"tests/e2e/programs/{name}.c"], check=True)
            (SCRATCH / name).rename(SHARED / name)
        return (SHARED / name).read_bytes()

    return build
