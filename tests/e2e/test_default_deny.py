"""What is closed without a permit, and what stays closed with every permit."""

import os
import socket

import pytest

from harness import ISOLATION, PERMIT_ALL, PERMIT_LAUNCHES, PYTHON_TMP, TMP, Box, forbid

CANARY = "canary-3d1e"

READS = ["cat {0}", "cat < {0}", "python3 -c 'print(open(\"{0}\").read())'",
         "ln -s {0} $tmp/link && cat $tmp/link", "cp {0} $tmp/copy && cat $tmp/copy",
         "cat /proc/self/root{0}", "cd $(dirname {0}) && cat /proc/self/cwd/$(basename {0})",
         "python3 -c 'import os; fd = os.open(\"{0}\", os.O_PATH); "
         "print(open(f\"/proc/self/fd/{{fd}}\").read())'",
         "ln {0} ~/hard && cat ~/hard", "mv {0} ~/moved && cat ~/moved"]

CHANGES = ["echo x > {0}", "echo x >> {0}", "python3 -c 'import os; os.truncate(\"{0}\", 1)'",
           "chmod 600 {0}", "touch -d 2001-01-01 {0}", "rm -f {0}", "mv {0} {0}.moved",
           "echo x > ~/new && mv -f ~/new {0}", "ln {0} ~/hard && echo x >> ~/hard",
           "python3 -c 'import os; os.fchmod(os.open(\"{0}\", os.O_RDONLY), 0o600)'",
           "mv $(dirname {0}) $(dirname {0}).moved"]


def snapshot(box):
    """Everything in the home but the box's own state."""
    return {str(path): (path.lstat().st_mode, path.lstat().st_mtime_ns, path.lstat().st_nlink,
                        path.is_file() and path.read_bytes())
            for path in box.home.rglob("*")
            if box.dir not in (path, *path.parents) and path != box.home / "new"}


def each(attempts, path):
    """A script that tries them all, and prints `worked: N` for each that succeeds."""
    return f"tmp={TMP}\n" + "".join(
        f"( {attempt.format(path)} ) 2>/dev/null && echo worked: {number}; "
        "rm -f $tmp/link $tmp/copy\n" for number, attempt in enumerate(attempts)) + ":"


@pytest.mark.parametrize("name", ["notes/file", "~/documents/file"])
def test_without_a_permit_no_file_is_read_or_changed(box_anywhere, name):
    box = box_anywhere
    file = box.write(name, CANARY)
    box.policy = PERMIT_LAUNCHES
    box.save()
    before = snapshot(box)
    creations = ["ls $(dirname {0})", "touch {0}.new", "mkdir {0}.d", "ln -s x {0}.l",
                 "mkfifo {0}.p", "python3 -c 'import socket; "
                 "socket.socket(socket.AF_UNIX).bind(\"{0}.s\")'"]
    assert box.run_saved(each(READS + CHANGES + creations, file)).stdout == ""
    assert snapshot(box) == before
    box.policy = PERMIT_ALL
    assert box.output(each(creations, file)).count("worked") == len(creations)


def test_each_of_those_attempts_works_when_permitted(box):
    for number, attempt in enumerate(READS + CHANGES):
        file = box.write(f"{number}/file", CANARY)
        before = file.stat()
        output = box.output(f"tmp={TMP}; rm -f ~/hard; {attempt.format(file)}")
        assert CANARY in output if attempt in READS else (
            not file.exists() or file.stat().st_ctime_ns != before.st_ctime_ns), attempt


def test_an_empty_policy_starts_the_agent_and_allows_it_nothing(box, serve):
    server = serve(box, "slack.test")
    box.write("file", CANARY)
    script = 'echo up; read line < file; echo "$line"; echo > new; curl -s https://slack.test/'
    box.policy = ""
    result = box.run(script)
    assert (result.returncode, result.stdout) == (126, "up\n\n")
    assert ("box: policy denied this operation on '~/my-project/file' [default-deny]: "
            "No permit policy matched this request.\n") in result.stderr
    assert not (box.workspace / "new").exists() and not server.requests
    box.policy = PERMIT_ALL
    assert CANARY in box.output(script)
    assert (box.workspace / "new").exists() and server.requests


def test_without_a_permit_nothing_is_reached(box, serve):
    secure, plain = serve(box, "slack.test"), serve(box, "plain.test", tls=False)
    script = """curl -s -o /dev/null -w '%{http_connect} ' https://slack.test/
                curl -s -o /dev/null -w '%{http_code}' http://plain.test/; :"""
    box.policy = PERMIT_LAUNCHES
    result = box.run(script)
    assert result.stdout == "403 403"
    assert "'slack.test:443' [default-deny]" in result.stderr
    assert not secure.requests and not plain.requests
    box.policy = PERMIT_ALL
    assert box.output(script) == "200 200"


CONNECT = """
import os, socket, sys
def reach(family, kind, address):
    try:
        with socket.socket(family, kind) as s:
            s.connect(address)
            s.send(b"hello")
        return True
    except OSError:
        return False
"""


def test_the_gateway_is_the_only_way_out(box):
    places = [(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
              (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
              (socket.AF_UNIX, socket.SOCK_STREAM, f"\0box-test-{os.getpid()}"),
              (socket.AF_UNIX, socket.SOCK_STREAM, str(box.home / "stream")),
              (socket.AF_UNIX, socket.SOCK_DGRAM, str(box.home / "datagram"))]
    for family, kind, address in places:
        with socket.socket(family, kind) as listener:
            listener.bind(address)
            listener.setblocking(False)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            take = listener.accept if kind == socket.SOCK_STREAM else lambda: listener.recv(9)
            source = CONNECT + f"reach({int(family)}, {int(kind)}, {listener.getsockname()!r})"
            box.python(source)
            with pytest.raises(BlockingIOError):
                take()
            exec(source, {})
            assert take()


def test_sockets_bound_inside_work(box_anywhere):
    assert box_anywhere.python(CONNECT + f"""
tmp = {PYTHON_TMP}
for family, address in [(socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, "\\0inside"),
                        (socket.AF_UNIX, tmp + "/inside"), (socket.AF_UNIX, "in-workspace")]:
    listener = socket.socket(family)
    listener.bind(address)
    listener.listen()
    print(reach(family, socket.SOCK_STREAM, listener.getsockname()), listener.accept()[0].recv(9))
""") == "True b'hello'\n" * 4


@pytest.mark.parametrize("name", ["~/.ssh/id_ed25519", "~/.aws/credentials",
                                  "~/.config/gh/hosts.yml"])
def test_no_permit_opens_a_credential_store(box_anywhere, name):
    box = box_anywhere
    file = box.write(name, CANARY)
    box.save()
    before = snapshot(box)
    assert box.run_saved(each(READS + CHANGES + ["ls $(dirname {0})"], file)).stdout == ""
    assert snapshot(box) == before
    assert "is a credential store" in box.run(f"cat {file}").stderr
    assert {record["rule"] for record in box.decisions(verdict="deny")} == {
        "enforcement:reach-floor"}
    box.filesystem["read"] = [file.parent]
    assert box.output(f"cat {file}") == CANARY


def test_a_credential_store_is_guarded_where_it_really_lies(box):
    key = box.write("~/dotfiles/ssh/key", CANARY)
    box.write("~/dotfiles/vimrc", "plain")
    (box.home / ".ssh").symlink_to("dotfiles/ssh")
    result = box.run(f"cat ~/.ssh/key {key} ~/dotfiles/vimrc; rm ~/.ssh; mv ~/dotfiles ~/d")
    assert result.stdout == "plain"
    assert (box.home / ".ssh/key").read_text() == CANARY


def test_no_permit_opens_a_boxs_state(box_anywhere, authority):
    box = box_anywhere
    other = Box(box.root / "other", authority)
    other.dir = box.home / "boxes/other"
    other.dir.parent.mkdir()
    other.output("cat /dev/null")
    box.output("cat /dev/null")
    for directory in (box.dir, other.dir):
        private = [path for path in (directory / "private").rglob("*")
                   if path.is_file() and path.stat().st_size]
        assert len(private) >= 3  # The record, the journal and the decision log.
        before = [path.read_bytes() for path in private]
        for path in private:
            attempts = READS + CHANGES + ["ls $(dirname {0})"]
            assert box.run(each([a for a in attempts if "rm -f" not in a], path)).stdout == ""
        result = box.run(f"cat {private[0]}; rm -rf {directory}; mv {directory} ~/taken")
        assert "trusted Box state" in result.stderr
        assert directory == box.dir or [path.read_bytes() for path in private] == before
        assert all(path.exists() for path in private)
    assert "BEGIN CERTIFICATE" in box.output('cat "$SSL_CERT_FILE"')


@pytest.mark.parametrize("place", ["conf", "my-project/conf"])
def test_no_permit_changes_the_config_or_the_policy(box_anywhere, place):
    box = box_anywhere
    box.config_dir = box.home / place
    box.config_dir.mkdir(exist_ok=True)
    box.save()
    for name in ("box.toml", "policy.dw"):
        file, alias = box.config_dir / name, box.home / f"aliases-{name}/alias"
        alias.parent.mkdir()
        os.link(file, alias)
        before = snapshot(box)
        assert box.run_saved(each(CHANGES, file) + ";" + each(CHANGES, alias)).stdout == ""
        assert snapshot(box) == before
        readable = place.startswith("my-project")
        assert box.run_saved(f"cat {file}").stdout == (file.read_text() if readable else "")
    box.output(f"echo x > {box.config_dir}/neighbour")


def test_a_link_on_the_way_to_the_policy_cannot_be_replaced(box):
    real = box.write("~/policies/strict.dw", PERMIT_ALL)
    link = box.config_dir / "policy.dw"
    link.symlink_to(real)
    (box.config_dir / "other").symlink_to(real)
    box.run(f"cd {box.config_dir}; ln -sfn /tmp/x policy.dw; rm -f policy.dw; ln -sfn /tmp/x other")
    assert os.readlink(link) == str(real)
    assert os.readlink(box.config_dir / "other") == "/tmp/x"


def test_what_is_outside_the_reach_is_absent(box_anywhere):
    box = box_anywhere
    outside = box.root / "outside"
    outside.write_text(CANARY)
    result = box.run(f"cat {outside} ~/../outside /proc/1/root{outside}")
    assert result.stdout == "" and "No such file" in result.stderr
    box.filesystem["read_file"] = [outside]
    assert box.output(f"cat {outside}") == CANARY


@pytest.mark.parametrize("box_anywhere", ["in_tmp"], indirect=True)
def test_a_reach_below_tmp_cannot_be_moved_out_of_the_policys_sight(box_anywhere):
    box = box_anywhere
    listed = box.root / "beside/listed"
    listed.mkdir(parents=True)
    box.filesystem["list"] = [listed]
    box.policy = PERMIT_LAUNCHES
    assert box.python(f"""
import os
os.mkdir(own := {PYTHON_TMP} + "/own")
for source in (own, "{box.root}", "{listed.parent}"):
    try:
        os.rename(source, source + ".moved")
    except OSError:
        pass
    print(os.path.exists(source + ".moved"))
""") == "True\nFalse\nFalse\n"


@pytest.mark.parametrize("box_anywhere", ["in_tmp"], indirect=True)
def test_the_top_of_a_reach_cannot_be_moved_removed_or_replaced(box_anywhere):
    box = box_anywhere
    data, single = box.root / "data", box.root / "single"
    data.mkdir()
    for file in (data / "file", single):
        file.write_text(CANARY)
    box.filesystem = {"read": [data], "write_file": [single]}
    box.policy += forbid("frozen", "fs:write", 'context.input.path like "*/data/file"')
    result = box.run(f"""cd {box.root}; echo new > data/free
        mv data moved; echo changed > moved/file; rmdir data
        cd data; echo other > other; mv other ../single; rm ../single; mv other renamed
        cat file ../single renamed""")
    assert result.stdout == CANARY * 2 + "other\n"
    # Without namespaces, `moved` would lie in the machine's /tmp, which is refused first.
    assert result.stderr.count("Device or resource busy") == 3 + (ISOLATION == "namespaces")
    assert not (box.root / "moved").exists()
    assert (data / "file").read_text() == CANARY and (data / "free").exists()
