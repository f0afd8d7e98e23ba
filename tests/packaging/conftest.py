import os

import pytest

from machine import Machine


@pytest.fixture(scope="session")
def boot(tmp_path_factory):
    if os.getuid() != 0:
        (pytest.fail if os.environ.get("BOX_TEST_NO_SKIP") else pytest.skip)("needs root")
    os.umask(0o022)
    return lambda: Machine(tmp_path_factory.mktemp("machine"))


@pytest.fixture
def machine(boot):
    running = boot()
    yield running
    running.close()
