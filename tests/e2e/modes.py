"""A pytest plugin that chooses which tests run in the mode at hand."""

import os
from pathlib import Path

import pytest

from harness import BOX, ISOLATION, SANITIZED, WITHIN

STARTED = Path(BOX).with_name("started")  # Made by programs/launcher.c.
LEDGER = os.environ.get("BOX_TEST_LEDGER")  # The tests that passed without starting a sandbox.

exceptions, sandboxed_fixtures, passed = [], set(), set()


def pytest_configure(config):
    config.addinivalue_line("markers", "only_with(isolation, reason): see needs_namespaces")
    config.addinivalue_line("markers", "not_under(sanitizers, reason): see not_under")


def belongs(item):
    for mark in item.iter_markers("only_with"):
        if mark.args[0] != ISOLATION:
            exceptions.append(f"only with {mark.args[0]}: {item.nodeid}: {mark.args[1]}")
            return False
    for mark in item.iter_markers("not_under"):
        if SANITIZED in mark.args[0]:
            exceptions.append(f"only without {SANITIZED}: {item.nodeid}: {mark.args[1]}")
            return False
    return True


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    once = set()
    if LEDGER and WITHIN and os.path.exists(LEDGER):
        once = set(Path(LEDGER).read_text().splitlines())
    items[:] = [item for item in items if belongs(item) and item.nodeid not in once]


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef):
    """Later tests share the sandbox of a fixture that outlives its first."""
    yield
    if fixturedef.scope != "function" and STARTED.exists():
        sandboxed_fixtures.add(fixturedef.argname)


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        passed.add(report.nodeid)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    STARTED.unlink(missing_ok=True)
    yield
    sandboxed = STARTED.exists() or sandboxed_fixtures.intersection(item.fixturenames)
    if LEDGER and not WITHIN and item.nodeid in passed and not sandboxed:
        with open(LEDGER, "a") as ledger:
            print(item.nodeid, file=ledger)


def pytest_sessionfinish(session):
    if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and exceptions:
        session.exitstatus = pytest.ExitCode.OK


def pytest_terminal_summary(terminalreporter):
    for line in exceptions:
        terminalreporter.write_line(line)
