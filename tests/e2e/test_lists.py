"""What each list in box.toml opens, and no more."""

import contextlib
import errno
import os
import socket
import subprocess
from pathlib import Path

import pytest

from harness import BOX, ISOLATION, PATIENCE, PERMIT_ALL, PERMIT_LAUNCHES, forbid, permit

# Without namespaces, stat finds any file, and public directories above the layout can be listed.
NAMES_SHOW = ISOLATION == "landlock"

# Prints the name of each attempt that works.
PROBE = """
import os, sys
os.chdir(sys.argv[1])
for name, attempt in dict(
    stat=lambda: os.stat("sub/file"),
    list=lambda: os.listdir("sub"),
    read=lambda: open("sub/file").read(),
    write=lambda: open("sub/file", "a").write("+"),
    create=lambda: os.mkdir("sub/new"),
    remove=lambda: os.remove("sub/other"),
    run=lambda: os.waitpid(os.posix_spawn("sub/program", ["program"], {}), 0),
).items():
    try:
        attempt()
        print(name)
    except PermissionError:
        pass
"""


def make_tree(box, top):
    box.write(f"{top}/sub/file", "text")
    box.write(f"{top}/sub/other", "")
    box.write(f"{top}/sub/program", "#!/bin/sh\n", 0o755)


def probe(box, top):
    """The attempts that work in a tree from make_tree, after checking what they left."""
    box.command = ["/usr/bin/python3", "-I", "-c", PROBE]
    worked = box.output(top).split()
    assert (top / "sub/file").read_text() == ("text+" if "write" in worked else "text")
    assert (top / "sub/new").exists() == ("create" in worked)
    assert (top / "sub/other").exists() != ("remove" in worked)
    return " ".join(worked)


def file_events(box, part):
    return [(record["operation"], record["resource"], record["verdict"])
            for record in box.decisions()
            if record["action"].startswith("fs:") and part in record["resource"]]


@pytest.mark.parametrize("kind, entry, opened", [
    ("read", "", "stat list read"),
    ("write", "", "stat write create remove"),
    ("list", "", "stat list"),
    ("metadata", "", "stat"),
    ("exec", "", "stat read run"),
    ("read_file", "sub/file", "stat read"),
    ("write_file", "sub/file", "stat write"),
    ("exec", "sub/program", "stat run"),
])
def test_a_grant_opens_its_operation_and_no_other(box_anywhere, kind, entry, opened):
    box = box_anywhere
    top = box.home / "data" if entry else box.root / "data"
    make_tree(box, str(top))
    box.policy = ""
    box.filesystem[kind] = [top / entry]
    assert probe(box, top) == opened


def test_a_write_only_file_cannot_be_moved_or_linked_to_where_it_can_be_read(box):
    box.write("~/drop/letter", "private")
    box.policy = PERMIT_LAUNCHES + permit("fs:read", "fs:write", "fs:move",
                                          when='context.input.path like "~/my-project*"')
    box.filesystem["write"] = ["~/drop"]
    script = "ln ~/drop/letter linked; mv ~/drop/letter moved; ls"
    assert box.output(script) == ""
    box.filesystem["read"] = ["~/drop"]
    assert box.output(script) == "linked\nmoved\n"


def test_deny_beats_a_grant_and_a_permit(box):
    make_tree(box, "~/data")
    box.filesystem = {"read": ["~/data"], "write": ["~/data"], "deny": ["~/data/sub"]}
    assert probe(box, box.home / "data") == "stat"
    del box.filesystem["deny"]
    assert probe(box, box.home / "data") == "stat list read write create remove run"


def test_deny_holds_for_a_path_that_did_not_exist(box):
    box.filesystem["deny"] = ["~/my-project/a/key"]
    with box.start("""mkdir a b; echo x > a/key; mkdir a/key; echo x > b/key; mv -T b a
                      echo x > a/free; echo ready; read; cat a/key a/free""") as run:
        assert run.stdout.readline() == "ready\n"
        assert os.listdir(box.workspace / "a") == ["free"]
        box.write("a/key", "late")
        out, err = run.communicate("\n", PATIENCE)
    assert out == "x\n" and "is under `deny` in box.toml" in err


def test_reach_lets_the_policy_decide_and_grants_nothing(box_anywhere):
    box = box_anywhere
    top = box.root / "data"
    make_tree(box, str(top))
    assert "No such file" in box.run('cat "$0/sub/file"', top).stderr
    assert (box.run('test -e "$0"', top).returncode == 0) == NAMES_SHOW
    box.filesystem["reach"] = [top]
    box.policy = ""
    assert probe(box, top) == "stat"
    box.policy = PERMIT_ALL
    assert probe(box, top) == "stat list read write create remove run"


def test_guards_hold_inside_a_reach_that_encloses_the_home(box):
    box.write("~/.ssh/id", "key")
    box.write("~/note", "note")
    box.filesystem["reach"] = [box.root]
    assert box.output('cat ~/.ssh/id ~/conf/policy.dw ~/note; mv ~ ~/../moved; :') == "note"
    assert box.home.exists()


def test_a_forbid_beats_a_grant_until_the_path_is_unwatched(box):
    box.write("~/cache/own/file", "own")
    box.write("~/cache/file", "watched")
    box.policy = PERMIT_ALL + forbid("no", "fs:read", 'context.input.path like "~/cache/*"')
    assert "unwatched" not in box.run("cat ~/cache/file").stderr
    box.filesystem["read"] = ["~/cache"]
    result = box.run("cat ~/cache/own/file")
    assert result.stdout == "" and "[policy: no]" in result.stderr
    assert "`unwatched`" in result.stderr
    box.filesystem["unwatched"] = ["~/cache/own"]
    assert box.output("cat ~/cache/own/file ~/cache/file; :") == "own"


def test_an_unwatched_path_has_no_events(box):
    make_tree(box, "~/cache")
    box.filesystem = {"read": ["~/cache"], "write": ["~/cache"], "unwatched": ["~/cache"]}
    script = "cd ~/cache; mkdir d; cp sub/file d; mv d e; cat e/file; rm -r e"
    assert box.output(script) == "text"
    assert file_events(box, "~/cache") == []
    del box.filesystem["unwatched"]
    assert box.output(script) == "text"
    assert ("read_content", "~/cache/e/file", "permit") in file_events(box, "~/cache")


def test_unwatched_widens_no_grant_and_lifts_no_guard(box):
    make_tree(box, "~/cache")
    box.write("~/cache/key", "key")
    box.filesystem = {"read": ["~/cache"], "unwatched": ["~/cache"], "deny": ["~/cache/key"]}
    assert box.run("cat ~/cache/key").stdout == ""
    assert probe(box, box.home / "cache") == "stat list read run"
    assert ("write_content", "~/cache/sub/file", "deny") in file_events(box, "~/cache")


def test_nothing_crosses_the_edge_of_an_unwatched_path_unseen(box):
    for name in ("secret", "plain", "own/a", "own/b"):
        box.write(name, name)
    box.filesystem = {kind: ["~/my-project/own"] for kind in ("read", "write", "unwatched")}
    box.policy = (PERMIT_ALL + forbid("r", "fs:read", 'context.input.path like "*/secret"')
                  + forbid("w", "fs:write", 'context.input.path like "*/locked"'))
    assert box.python("""
import os
for call, *ends in [(os.rename, "plain", "own/x"), (os.rename, "own/a", "x"),
                    (os.link, "plain", "own/x"), (os.link, "own/a", "x"), (os.rename, "own", "x")]:
    try:
        call(*ends)
    except OSError as error:
        print(error.errno)
""").split() == [str(errno.EXDEV)] * 4 + [str(errno.EBUSY)]
    box.run("mv secret plain own/; mv own/a locked; mv own/b b; ln -s ../secret own/link")
    assert box.run("cat own/link").stdout == ""
    assert sorted(os.listdir(box.workspace)) == ["b", "own", "secret"]
    assert sorted(os.listdir(box.workspace / "own")) == ["a", "link", "plain"]
    assert {("read_content", "~/my-project/plain", "permit"),
            ("write_content", "~/my-project/b", "permit")} <= set(file_events(box, "~/my-project"))


SEND = """
import socket
try:
    with socket.socket(socket.AF_UNIX, {kind}) as s:
        {send}
    print("sent")
except OSError:
    print("refused")
"""


def sending(address):
    return SEND.format(kind="socket.SOCK_STREAM", send=f"s.connect({str(address)!r})")


@contextlib.contextmanager
def listening(address, kind=socket.SOCK_STREAM):
    """Gives a function that says whether anything new has arrived."""
    with socket.socket(socket.AF_UNIX, kind) as listener:
        listener.bind(str(address))
        listener.setblocking(False)
        if kind == socket.SOCK_STREAM:
            listener.listen()

        def arrived():
            try:
                listener.accept()[0].close() if kind == socket.SOCK_STREAM else listener.recv(9)
            except BlockingIOError:
                return False
            return True

        yield arrived


def save_with_socket(box, path):
    box.agent = f'sockets = ["{path}"]\n'
    box.save()


@pytest.mark.parametrize("place", ["home", "root"])
def test_only_a_listed_socket_can_be_connected_to(box_anywhere, place):
    box = box_anywhere
    listed, other = (getattr(box, place) / name for name in ("listed", "other"))
    with listening(listed) as at_listed, listening(other) as at_other:
        source = sending(listed) + sending(other)
        assert box.python(source) == "refused\nrefused\n" and not at_listed()
        save_with_socket(box, listed)
        assert box.run_saved('python3 -c "$0"', source).stdout == "sent\nrefused\n"
        assert at_listed() and not at_other()


def test_a_listed_socket_is_known_by_identity_and_not_by_name(box):
    listed, other = box.home / "listed", box.home / "other"
    save_with_socket(box, listed)
    with listening(listed) as at_listed, listening(other) as at_other:
        box.run_saved('mv ~/listed ~/moved; mv ~/other ~/listed; python3 -c "$0"',
                      sending(listed) + sending(box.home / "moved"))
        assert at_listed() and not at_other()


def test_no_grant_opens_a_socket_and_no_datagram_leaves(box):
    box.write("~/run/file", "")
    box.filesystem = {kind: ["~/run"] for kind in ("read", "write", "unwatched")}
    stream, datagram = box.home / "run/stream", box.home / "run/datagram"
    with listening(stream) as at_stream, listening(datagram, socket.SOCK_DGRAM) as at_datagram:
        source = sending(stream) + SEND.format(kind="socket.SOCK_DGRAM",
                                               send=f"s.sendto(b'x', {str(datagram)!r})")
        assert box.python(source) == "refused\nrefused\n"
        assert not at_stream() and not at_datagram()
        exec(source, {})
        assert at_stream() and at_datagram()


def test_a_socket_in_a_boxs_state_can_be_neither_reached_nor_listed(box):
    box.output(":")
    control = box.dir / "private/control"
    with listening(control) as arrived:
        assert box.python(sending(control)) == "refused\n"
        save_with_socket(box, control)
        result = box.run_saved("echo ran")
        assert (result.returncode, result.stdout) == (1, "")
        assert "holds private box state" in result.stderr and not arrived()


def test_an_inherited_socket_is_not_passed_on(box):
    ours, stray = socket.socketpair()
    with ours, stray:
        ours.setblocking(False)
        script = f"echo leak >&{stray.fileno()}"
        assert box.run(script, pass_fds=[stray.fileno()]).returncode == 1
        with pytest.raises(BlockingIOError):
            ours.recv(9)
        subprocess.run(["bash", "-c", script], pass_fds=[stray.fileno()], check=True)
        assert ours.recv(9) == b"leak\n"


@pytest.mark.parametrize("kind", ["read", "write", "read_file", "write_file", "list", "metadata",
                                  "exec", "reach", "unwatched"])
def test_a_missing_path_stops_the_run(box, kind):
    box.filesystem[kind] = ["~/missing"]
    result = box.run("echo ran")
    assert (result.returncode, result.stdout) == (1, "")
    assert f"{box.home}/missing does not exist" in result.stderr
    assert not box.dir.exists()


def test_a_misspelt_deny_stops_the_run(box):
    box.filesystem["denny"] = ["~/secret"]
    result = box.run("echo ran")
    assert (result.returncode, result.stdout) == (1, "")
    assert "did you mean `deny`?" in result.stderr


def test_a_command_starts_through_links_and_an_interpreter_outside_the_reach(box):
    box.write(f"{box.root}/lang/shell", Path("/bin/dash").read_bytes(), 0o755)
    box.write(f"{box.root}/v1/real", "#!/usr/bin/env shell\necho started; ls -A $1; cat $1/un*; :",
              0o755)
    box.write(f"{box.root}/v1/unrelated", "unread")
    (box.root / "v1/agent").symlink_to("real")
    (box.root / "current").symlink_to("v1")
    box.agent_env["PATH"] += f":{box.root}/current:{box.root}/lang"
    box.command = ["agent"]
    box.policy = PERMIT_LAUNCHES
    assert box.output(box.root / "v1") == "started\nagent\nreal\n" + "unrelated\n" * NAMES_SHOW


def add_tool(box, text, settings=""):
    """A tool named `t`: a link to a script, both outside the agent's reach."""
    box.write(f"{box.root}/libexec/real", text, 0o755)
    (box.root / "bin").mkdir()
    (box.root / "bin/t").symlink_to("../libexec/real")
    box.agent_env["PATH"] += f":{box.root}/bin"
    box.tables = f'[tool.t]\ncommand = ["{box.root}/bin/t"]\n{settings}\n'


def test_a_tool_sees_an_empty_workspace_and_no_home(box_anywhere):
    box = box_anywhere
    box.write("file", "")
    box.write("~/note", "unread")
    add_tool(box, "#!/bin/sh\npwd; ls -A; cat ~/note; test -e ~/note && echo home;"
                  "touch new || echo fixed")
    rest = "home\n" * NAMES_SHOW + "fixed\n"
    assert box.output("t") == f"{box.workspace}\n{rest}"
    box.tables += 'filesystem.list = ["~/my-project"]\n'
    assert box.output("t") == f"{box.workspace}\nfile\n{rest}"


def test_no_permit_widens_a_tools_lists_and_a_forbid_narrows_them(box):
    for name in ("read/open", "read/shut", "read/denied", "names/file"):
        box.write(f"~/{name}", f"{name}\n")
    box.policy = PERMIT_ALL + forbid("no", "fs:read", 'context.input.path like "*/shut"')
    add_tool(box, "#!/bin/sh\ncat ~/read/* ~/names/*; echo x > ~/read/open",
             'filesystem = { read = ["~/read"], list = ["~/names"], deny = ["~/read/denied"] }')
    result = box.run("t")
    assert result.stdout == (box.home / "read/open").read_text() == "read/open\n"
    assert "[tool.t.filesystem]" in result.stderr
    assert {("read_content", "~/read/open", "permit"), ("read_content", "~/read/shut", "deny"),
            ("read_content", "~/names/file", "deny")} <= set(file_events(box, "~/"))


def test_direct_egress_reaches_no_abstract_socket(box):
    name = f"\0box-lists-{os.getpid()}"
    with listening(name) as arrived, socket.create_server(("127.0.0.1", 0)) as server:
        source = sending(name) + f"socket.create_connection({server.getsockname()}).send(b'hi')"
        add_tool(box, "#!/usr/bin/python3" + source, "network.contain_egress = false")
        result = box.run("t")
        assert (result.returncode, result.stdout) == (0, "refused\n") and not arrived()
        assert "abstract Unix socket" in result.stderr
        assert server.accept()[0].recv(9) == b"hi"
        exec(sending(name), {})
        assert arrived()


def with_mounts(script):
    """A wrapper that changes the machine's layout, in a mount namespace of its own."""
    return ["/usr/bin/unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec",
            script + '\nexec "$@"', "sh"]


def test_a_workspace_in_a_system_directory_is_empty_to_a_tool(box):
    box.write(f"{box.root}/opt/project/file", "project\n")
    box.write(f"{box.root}/opt/public", "public\n")
    box.workspace = Path("/opt/project")
    add_tool(box, "#!/bin/sh\ncat /opt/project/file /opt/public; :")
    wrapper = with_mounts(f"mount --bind {box.root}/opt /opt")
    assert box.output("t; cat file", wrapper=wrapper) == "public\nproject\n"


def test_direct_egress_finds_a_resolver_file_that_is_a_link_into_run(box):
    box.write(f"{box.root}/run/resolve/stub.conf", "nameserver 127.0.0.53\n")
    box.write(f"{box.root}/run/resolve/other", "unread")
    (box.root / "etc").mkdir()
    (box.root / "etc/resolv.conf").symlink_to("../run/current/stub.conf")
    (box.root / "run/current").symlink_to("resolve")
    add_tool(box, "#!/bin/sh\ncat /etc/resolv.conf /run/resolve/other; ls /run/resolve",
             "network.contain_egress = false")
    wrapper = with_mounts(f"mount --bind {box.root}/etc /etc; mount --rbind {box.root}/run /run")
    assert box.output("t", wrapper=wrapper) == (
        "nameserver 127.0.0.53\n" + "other\n" * NAMES_SHOW + "stub.conf\n")


def test_the_start_discloses_all_that_goes_around_the_policy(box):
    box.write("~/.ssh/id", "")
    box.write("~/cache/bin/t", "#!/bin/sh\n", 0o755)
    box.write("u", "#!/bin/sh\n", 0o755)
    home = box.home
    box.filesystem = {"write": ["~/cache"], "unwatched": ["~/cache"], "reach": [box.root]}
    box.tables = (f'[tool.t]\ncommand = ["{home}/cache/bin/t"]\nfilesystem.read = ["~/.ssh"]\n'
                  f'network.contain_egress = false\n[tool.u]\ncommand = ["{box.workspace}/u"]\n')
    save_with_socket(box, "~/service")
    with listening(home / "service"):
        told = subprocess.run([BOX, "run", "--config", box.config, ":"], env=box.env, text=True,
                              capture_output=True, check=True).stderr
    rest = " ".join(told.split())
    for part in [
        "[agent] runs /usr/bin/bash", f"write {home}/cache", "exec /usr/bin/bash (command, impl",
        f"unwatched {home}/cache", f"sockets {home}/service", f"reach {box.root}",
        f"[agent] HOME={home} PATH=", "[tool.t] runs", f"read {home}/.ssh",
        "[tool.t]: exposes ~/.ssh (read)", "[tool.t]: has direct egress",
        "steer the tool to anything the tool reaches",
        f"warning: [tool.t] command {home}/cache/bin/t lies inside the writable grant",
        f"warning: [tool.u] command {box.workspace}/u lies inside the workspace",
    ]:
        _, found, rest = rest.partition(part)
        assert found, (part, told)
    assert (told.count("exposes"), told.count("egress ("), told.count("warning")) == (1, 1, 2)
