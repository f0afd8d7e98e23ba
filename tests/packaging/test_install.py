"""Each way to install gives a box that works with no checkout, and can be undone."""

import re
import subprocess

import pytest

from machine import PROJECT, USER

LINK = "/etc/apparmor.d/boxwood"
PROFILE = "/usr/share/boxwood/apparmor/boxwood"


def check_it_works(machine, prefix):
    result = machine.run(f"""
        PATH={prefix}/bin:$PATH; command -v box
        mkdir project; cd project
        box init shell >&2
        echo 'echo made > file; cat file; echo 1 > .env || echo refused' | box run
        box doctor >&2""", USER)
    assert (result.returncode, result.stdout) == (0, f"{prefix}/bin/box\nmade\nrefused\n"), result
    assert "[policy: no_env]" in result.stderr
    assert machine.output("ls -A project", USER).split() == ["box.toml", "file", "policy.dw"]

    share = machine.path(f"{prefix}/share")
    for pattern in ("man/man1/box.1*", "bash-completion/completions/box", "zsh/*/_box",
                    "boxwood/apparmor/boxwood", "doc/boxwood/skills/boxwood-policy/SKILL.md",
                    "doc/boxwood/examples/demo/demo.py", "doc/boxwood/docs/install.md"):
        assert list(share.glob(pattern)), pattern
    links = [page.parent / target for page in share.glob("doc/boxwood/**/*.md")
             for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]*)?\)", page.read_text())]
    assert len(links) > 50 and [link for link in links if not link.exists()] == []


def test_from_the_deb(machine):
    machine.fetch("*.deb", "/tmp/boxwood.deb")
    machine.output("dpkg -i /tmp/boxwood.deb; rm /tmp/boxwood.deb")
    check_it_works(machine, "/usr")
    assert machine.output("dpkg --verify boxwood") == ""

    depends = machine.output("dpkg-query -W -f '${Depends}' boxwood")
    needed = re.findall(r"NEEDED +(\S+)", machine.output("objdump -p /usr/bin/box"))
    owners = machine.output("dpkg -S " + " ".join(f"'*/lib/*-linux-gnu/{name}'" for name in needed))
    assert len(needed) > 5 and set(re.findall(r"^[^:]+", owners, re.M)) <= set(depends.split())

    machine.output("dpkg --purge boxwood")
    assert machine.output("find /usr/bin/box /usr/share/boxwood /usr/share/doc/boxwood || :") == ""


def test_from_a_clone_with_make_install(machine):
    """What is cloned is the last commit."""
    subprocess.run(["git", "-C", PROJECT, "bundle", "create", "-q", machine.path("/tmp/bundle"),
                    "HEAD"], check=True)
    files = "find /usr/local/bin /usr/local/share ! -type d | sort"
    before = machine.output(files)
    machine.output("""git clone -q /tmp/bundle origin; git clone -q "file://$HOME/origin" checkout
        make -C checkout CMAKE_FLAGS=-DBOX_OPTIMIZE=OFF""", USER, patience=900)
    machine.output("umask 077; make -C /home/tester/checkout install")

    staged = machine.output("""make -s -C checkout install DESTDIR="$HOME/a stage" PREFIX=/opt/b >&2
        cd 'a stage'; ls; cd opt/b; find "$PWD" -type f""", USER).splitlines()
    assert staged[0] == "opt"
    assert {f"/usr/local{file.partition('/opt/b')[2]}" for file in staged[1:]} == (
        set(machine.output(files).splitlines()) - set(before.splitlines()))

    machine.output("rm -r /home/tester/checkout")
    check_it_works(machine, "/usr/local")

    machine.output("make -C /home/tester/origin uninstall")
    assert machine.output(files) == before
    assert not machine.path("/usr/local/share/doc/boxwood").exists()


def test_from_the_tarball(machine):
    machine.fetch("*.tar.gz", "/tmp/boxwood.tar.gz")
    machine.output("mkdir .local; tar -xf /tmp/boxwood.tar.gz -C .local --strip-components=1", USER)
    check_it_works(machine, "/home/tester/.local")


@pytest.fixture
def apparmor(machine):
    """apparmor(parses) installs a stand-in for AppArmor's package, which logs what it loads."""
    machine.fetch("*.deb", "/tmp/boxwood.deb")

    def install(parses, loads=True):
        machine.write("/tmp/aa/DEBIAN/control", f"Package: apparmor\nVersion: {3 + parses}\n"
                      "Architecture: all\nMaintainer: none\nDescription: stand-in\n")
        machine.write(f"/tmp/aa/etc/apparmor.d/abi/{3 + parses}.0", "")
        machine.write("/tmp/aa/usr/bin/aa-enabled", "#!/bin/sh\n", 0o755)
        machine.write("/tmp/aa/usr/sbin/apparmor_parser", f"""#!/bin/sh
            [ "$1" != --skip-kernel-load ] || exit {int(not parses)}
            echo "$1" >> /tmp/loads; exit {int(not loads)}""", 0o755)
        machine.output("dpkg-deb -b /tmp/aa /tmp/aa.deb; dpkg -i /tmp/aa.deb")

    return install


def test_the_profile_is_enabled_only_once_the_parser_knows_it(machine, apparmor):
    apparmor(parses=False)
    machine.output("dpkg -i /tmp/boxwood.deb")
    assert not machine.path(LINK).is_symlink() and not machine.path("/tmp/loads").exists()

    apparmor(parses=True)
    assert str(machine.path(LINK).readlink()) == PROFILE
    machine.output("dpkg --remove boxwood")
    assert not machine.path(LINK).is_symlink()
    assert machine.path("/tmp/loads").read_text().split() == ["--replace", "--remove"]


def test_a_profile_that_does_not_load_does_not_fail_the_install(machine, apparmor):
    apparmor(parses=True, loads=False)
    result = machine.run("dpkg -i /tmp/boxwood.deb")
    assert result.returncode == 0 and "profile was not loaded" in result.stderr


def test_an_administrators_own_profile_is_left_alone(machine, apparmor):
    apparmor(parses=True)
    machine.write(LINK, "theirs")
    machine.output("dpkg -i /tmp/boxwood.deb; dpkg --purge boxwood")
    assert machine.path(LINK).read_text() == "theirs" and not machine.path("/tmp/loads").exists()
