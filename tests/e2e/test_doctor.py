"""`box doctor` on machines that lack one thing or another. Containers are in tests/packaging."""

import errno
import json
import subprocess

import pytest

from harness import BINARY, PATIENCE

NAMESPACES, LANDLOCK = "namespaces", "Landlock alone"

# Covers /proc/sys/kernel with a folder that holds only the setting $1, at the value $2.
WITH_SETTING = ["unshare", "-rm", "sh", "-ec", """mount -t tmpfs tmpfs /proc/sys/kernel
    mkdir /proc/sys/kernel/yama; echo "$2" > "/proc/sys/kernel/$1"; shift 2; exec "$@" """, "sh"]


@pytest.fixture
def doctor(box, program):
    """doctor(wrapper...) gives the report, and its checks that failed, by name."""
    helpers = {name: box.write(f"~/{name}", program(name), 0o755)
               for name in ("within", "without", "older")}

    def run(*wrapper, flags=("--json",)):
        words = [helpers.get(word, str(word)) for word in wrapper]
        result = subprocess.run([*words, BINARY, "doctor", *flags], env=box.env, cwd=box.workspace,
                                capture_output=True, text=True, timeout=PATIENCE)
        assert result.stderr == ""
        if not flags:
            return result
        report = json.loads(result.stdout)
        assert result.returncode == (0 if report["can_run"] else 1)
        return report, {check["name"]: check for check in report["checks"] if not check["ok"]}

    return run


def advice(check):
    return "".join(f"{remedy['cause']}: {remedy['fix']}\n" for remedy in check["remedies"])


def test_it_runs_both_kinds_of_box_and_leaves_nothing_behind(box, doctor):
    box.write("box.toml", "not a config")
    before = set(box.root.rglob("*"))
    report, missing = doctor("unshare", "-rm", "sh", "-ec", """mount -t tmpfs tmpfs /tmp
        "$@"; ls -A /tmp >&2""", "sh")
    assert (report["isolation"], report["weaker"]) == ("namespaces", None)
    assert missing.keys() <= {"exit statuses"}
    assert set(box.root.rglob("*")) == before


@pytest.mark.parametrize("machine", ["docker", "ubuntu"])
def test_without_namespaces_it_says_what_is_weaker(doctor, machine):
    report, missing = doctor("within", machine)
    assert (report["isolation"], report["must_be_named"]) == ("landlock", False)
    assert ("pidfd_getfd" in missing) == (machine == "docker")
    assert LANDLOCK not in missing and "seccomp profile" in advice(missing[NAMESPACES])
    text = doctor("within", machine, flags=()).stdout
    assert f"MISSING  {NAMESPACES}" in text and "$TMPDIR" in report["weaker"] in text


def test_it_names_ubuntus_restriction_only_where_that_is_on(doctor):
    for value in (0, 1):
        _, missing = doctor(*WITH_SETTING, "apparmor_restrict_unprivileged_userns", value,
                            "within", "ubuntu")
        assert ("apparmor_parser -r" in advice(missing[NAMESPACES])) == value


@pytest.mark.parametrize("kind", ["user", "net"])
def test_it_names_a_limit_of_no_namespaces(doctor, kind):
    report, missing = doctor("unshare", "-r", "sh", "-ec",
                             f'echo 0 > /proc/sys/user/max_{kind}_namespaces; exec "$@"', "sh")
    assert report["isolation"] == "landlock"
    assert f"user.max_{kind}_namespaces is 0" in advice(missing[NAMESPACES])


def test_it_says_when_the_isolation_must_be_named(doctor):
    """A failure that `auto` does not take for a lack of namespaces."""
    report, _ = doctor("without", "pivot_root", errno.EIO, 0)
    assert (report["isolation"], report["must_be_named"]) == ("landlock", True)


@pytest.mark.parametrize("wrapper, name, remedy", [
    (["without", "landlock_create_ruleset", errno.EOPNOTSUPP, 0], "Landlock", "lsm="),
    (["without", "landlock_create_ruleset", errno.ENOSYS, 0], "Landlock", "SECURITY_LANDLOCK"),
    (["without", "landlock_restrict_self", errno.EPERM, 0], "Landlock", "seccomp profile"),
    (["without", "pidfd_open", errno.ENOSYS, 0], "system calls", "must allow that call"),
    (["without", "seccomp", errno.EINVAL, 0], "seccomp", "Linux 5.19"),
    (["without", "seccomp", errno.EBUSY, 0], "seccomp", "another supervisor"),
    (["without", "ptrace", errno.EPERM, 0], "tracing", "allow ptrace"),
    ([*WITH_SETTING, "yama/ptrace_scope", 2, "without", "ptrace", errno.EPERM, 0], "tracing",
     "ptrace_scope=1"),
])
def test_where_no_box_can_run_it_fails_and_names_the_remedy(doctor, wrapper, name, remedy):
    report, missing = doctor(*wrapper)
    assert (report["can_run"], report["isolation"]) == (False, None)
    assert missing.keys() - {"exit statuses", "pidfd_getfd"} == {name, NAMESPACES, LANDLOCK}
    assert remedy in missing[name]["detail"] + advice(missing[name])


def test_before_linux_6_12_a_box_needs_namespaces(doctor):
    report, missing = doctor("older", 5)
    assert report["isolation"] == "namespaces" and "Linux 6.12" in advice(missing[LANDLOCK])
    report, _ = doctor("within", "docker", "older", 5)
    assert not report["can_run"]


def test_with_no_writable_tmp_only_the_box_with_namespaces_runs(doctor):
    report, missing = doctor("unshare", "-rm", "sh", "-ec", """mount -t tmpfs -o ro tmpfs /tmp
        exec "$@" """, "sh")
    assert report["isolation"] == "namespaces" and "writable /tmp" in advice(missing[LANDLOCK])
