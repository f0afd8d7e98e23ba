"""The packaged box in a real OCI container, as an unprivileged user."""

import json
import os
import pty
import re
import select
import signal
from pathlib import Path

import botocore.session
import pytest
import yaml
from botocore.validate import validate_parameters

from machine import ENV, PATIENCE, USER, children, wait_until
from oci import RECIPES, Container, build

KEY = "made-up-key-5d1e07"
STRANGER = "54321:54321"  # Has no line in /etc/passwd.
DEMO = "/usr/share/doc/boxwood/examples/demo/demo.py"

# In the harness's place. It runs its last argument.
HARNESS = '#!/bin/bash\nexec bash -c "${!#}"\n'


@pytest.fixture(scope="module")
def built(boot):
    machine = boot()
    try:
        machine.write("/usr/local/bin/claude", HARNESS, 0o755)
        yield machine, build(machine)
    finally:
        machine.close()


@pytest.fixture
def agent(built):
    """agent(script) is a container of the image, whose process 1 is `box run`."""
    machine, image = built

    def make(script, **changes):
        return Container(machine, [*image.entrypoint, script], **{
            "user": image.user, "env": {**image.env, "ANTHROPIC_API_KEY": KEY},
            "volumes": image.volumes, "cwd": image.cwd, **changes})

    return make


@pytest.fixture
def bare(built):
    """bare(word, ...) runs those as a user whom the image does not know, with only a /tmp."""
    return lambda *words, **changes: Container(built[0], words, **{
        "user": STRANGER, "env": ENV, "volumes": ["/tmp"], **changes})


def test_the_demo_passes(bare):
    result = bare("sh", "-ec", f"""
        id -u; grep -E '^(CapEff|CapBnd|Seccomp):' /proc/self/status
        unshare --user true 2>&1 || python3 {DEMO} /usr/bin/box""").run()
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.match(r"54321\nCapEff:\t0+\nCapBnd:\t0+\nSeccomp:\t2\nunshare: .*not permitted\n",
                    result.stdout)
    assert result.stdout.count("refused") == 6 and "4. The token never" in result.stdout


@pytest.mark.parametrize("engine, cause", [("docker", "seccomp profile"), ("podman", "of /proc")])
def test_doctor_finds_that_a_box_runs_and_why_it_has_no_namespaces(bare, engine, cause):
    result = bare("box", "doctor", "--json", engine=engine).run()
    report = json.loads(result.stdout)
    assert (result.returncode, report["isolation"], report["must_be_named"]) == (
        0, "landlock", False), report
    missing, = [check for check in report["checks"] if check["name"] == "namespaces"]
    assert any(cause in remedy["cause"] for remedy in missing["remedies"]), missing


def test_doctor_asks_for_a_writable_tmp(bare):
    result = bare("box", "doctor", volumes=["/workspace"], cwd="/workspace").run()
    assert result.returncode == 1 and "fix: mount a writable /tmp" in result.stdout, result


def kubernetes_job():
    pod = yaml.safe_load((RECIPES / "job.yaml").read_text())["spec"]["template"]["spec"]
    container, = pod["containers"]
    context = {**pod["securityContext"], **container["securityContext"]}
    assert context.items() >= {
        "runAsNonRoot": True, "allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}}.items()
    assert [m["name"] for m in container["volumeMounts"]] == [v["name"] for v in pod["volumes"]]
    return (f"{context['runAsUser']}:{context['runAsGroup']}",
            [variable["name"] for variable in container["env"] if "valueFrom" in variable],
            [mount["mountPath"] for mount in container["volumeMounts"]])


def ecs_task():
    task = json.loads((RECIPES / "ecs-task.json").read_text())
    api = botocore.session.get_session().get_service_model("ecs")
    validate_parameters(task, api.operation_model("RegisterTaskDefinition").input_shape)
    container, = task["containerDefinitions"]
    assert container.items() >= {"privileged": False, "readonlyRootFilesystem": True,
                                 "linuxParameters": {"capabilities": {"drop": ["ALL"]}}}.items()
    assert [m["sourceVolume"] for m in container["mountPoints"]] == [
        volume["name"] for volume in task["volumes"]]
    return (container["user"], [secret["name"] for secret in container["secrets"]],
            [mount["containerPath"] for mount in container["mountPoints"]])


@pytest.mark.parametrize("platform", [kubernetes_job, ecs_task])
def test_the_image_runs_with_the_user_secrets_and_volumes_of(built, agent, platform):
    user, secrets, volumes = platform()
    container = agent("""echo "$ANTHROPIC_API_KEY" | tee key ~/key
                         ls /var/lib/boxwood/agent/private
                         curl -s http://elsewhere.test/; exit 7""",
                      user=user, volumes=volumes, env=built[1].env | dict.fromkeys(secrets, KEY))
    result = container.run()
    assert result.returncode == 7, result
    assert container.file("/workspace/key").read_text().startswith("strands_box_")
    assert container.file("/home/agent/key").exists()
    assert "policy denied this operation on 'elsewhere.test:80'" in result.stdout
    assert "cannot open directory" in result.stderr and KEY not in result.stdout + result.stderr
    assert list(container.file("/tmp").iterdir()) == []


@pytest.mark.parametrize("name, status", [("TERM", 5), ("HUP", 5), ("INT", 6)])
def test_process_1_passes_a_signal_on(agent, name, status):
    container = agent("trap 'exit 5' TERM; trap 'exit 6' INT; echo ready; read -r _")
    with container.start() as process:
        assert process.stdout.readline() == "ready\n"
        container.control("kill", name)
        assert process.wait(PATIENCE) == status


def test_process_1_can_be_stopped_before_the_box_has_started(bare):
    container = bare("box", "policy", "validate", "-", env={**ENV, "HOME": "/tmp"})
    with container.start() as process:
        wait_until(lambda: container.has_started() and children(container.first))
        container.control("kill", "TERM")
        assert process.wait(PATIENCE) == 128 + signal.SIGTERM


def test_process_1_reaps_orphans_and_holds_no_secret_or_stream(agent):
    container = agent("echo ready; exec >&-; read -r _; exit 9")
    with container.start() as process:
        assert process.stdout.readline() == "ready\n"
        first = container.first
        monitor, = children(first)
        for pid in (first, monitor):
            assert KEY.encode() not in Path(f"/proc/{pid}/environ").read_bytes()
        assert os.listdir(f"/proc/{first}/fd") == []

        container.control("exec", "sh", "-c", "for i in 1 2 3; do sleep 600 >&- 2>&- & done")
        orphans = set(children(first)) - {monitor}
        assert len(orphans) == 3
        for orphan in orphans:
            os.kill(orphan, signal.SIGKILL)
        wait_until(lambda: children(first) == [monitor])
        process.communicate("\n", timeout=PATIENCE)
        assert process.returncode == 9


def test_an_operator_reaches_the_running_box_through_exec(agent):
    container = agent("curl -s http://elsewhere.test/ >&2; echo ready; read -r _")
    with container.start() as process:
        assert process.stdout.readline() == "ready\n"
        config = "--config=/etc/boxwood/box.toml"
        assert "elsewhere.test" in container.control("exec", "box", "log", "--denied", config)
        container.control("exec", "box", "reload", config)
        process.communicate("\n", timeout=PATIENCE)
        assert process.returncode == 0


def test_the_config_can_come_from_a_config_map(built, agent):
    """Kubernetes mounts one as links, through a link, to a dated folder."""
    container = agent("echo $FROM", volumes=[*built[1].volumes, "/etc/boxwood"])
    mounted = container.file("/etc/boxwood")
    (mounted / "..2030_01_01").mkdir()
    (mounted / "..data").symlink_to("..2030_01_01")
    for name in ("box.toml", "policy.dw"):
        text = (RECIPES / name).read_text().replace("[agent.env]", '[agent.env]\nFROM = "map"')
        (mounted / "..2030_01_01" / name).write_text(text)
        (mounted / name).symlink_to(f"..data/{name}")
    result = container.run()
    assert (result.returncode, result.stdout) == (0, "map\n"), result


def test_the_container_ends_if_the_monitor_is_killed(agent):
    container = agent("echo ready; read -r _")
    with container.start() as process:
        assert process.stdout.readline() == "ready\n"
        os.kill(children(container.first)[0], signal.SIGKILL)
        assert process.wait(PATIENCE) == 128 + signal.SIGKILL


def test_on_a_terminal_with_no_shell_to_resume_it_the_agent_is_not_left_suspended(agent):
    container = agent("""exec python3 -c 'if 1:
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT, signal.SIGINT])
        print("ready")
        signal.sigwait([signal.SIGCONT])
        print("continued")
        print("read", input())
        signal.sigwait([signal.SIGINT])
        exit(4)'""", terminal=True)
    ours, its = pty.openpty()
    screen = b""

    def expect(text):
        nonlocal screen
        while text not in screen:
            assert select.select([ours], [], [], PATIENCE)[0], screen
            screen += os.read(ours, 4096)

    process = container.start(stdin=its, stdout=its, stderr=its)
    os.close(its)
    for awaited, typed in ((b"ready", b"\x1a"), (b"continued", b"on\n"), (b"read on", b"\x03")):
        expect(awaited)
        os.write(ours, typed)
    assert process.wait(PATIENCE) == 4
    os.close(ours)


@pytest.mark.parametrize("home", ["unset HOME", "export HOME=/"])
def test_a_user_with_no_account_and_no_home_can_run_a_box(bare, home):
    result = bare("sh", "-ec", f"""{home}; box init shell >&2
        box run -- -c 'echo $HOME; echo > .env || :'; box log --denied | grep -c no_env""",
                  volumes=["/tmp", "/workspace"], cwd="/workspace").run()
    assert (result.returncode, result.stdout) == (0, "/tmp/box-home-54321\n1\n"), result
    assert "this user has no home" in result.stderr


@pytest.mark.parametrize("owner, mode", [(12345, 0o700), (54321, 0o777)])
def test_a_stand_in_home_that_is_not_private_is_refused(bare, owner, mode):
    container = bare("box", "init", "shell", volumes=["/tmp", "/workspace"], cwd="/workspace")
    planted = container.file("/tmp/box-home-54321")
    planted.mkdir()
    planted.chmod(mode)
    os.chown(planted, owner, owner)
    result = container.run()
    assert result.returncode == 1 and "not a private directory" in result.stderr
    assert [*planted.iterdir(), *container.file("/workspace").iterdir()] == []


def test_with_no_home_set_the_accounts_own_is_used(built):
    assert built[0].output("""mkdir p; cd p; unset HOME; box init shell >&2
        box run -- -c 'echo $HOME'""", user=USER) == "/home/tester\n"
