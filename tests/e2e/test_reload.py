"""`box reload` swaps in the edited policy of a running box."""

import json
import socket
import threading

import pytest

from approver import answer, approvals, ask, held, reload, try_reload
from harness import PATIENCE, PERMIT_ALL, forbid, wait_until
from mcp_rig import Clerk, both_transports, denial, done, forbid_tool, wire_agent
from standin import Reply
from wire import Link, until

NO_NOTES = forbid("notes", "fs:read", 'context.input.path like "*/notes"')
POST = "curl -sS https://chat.test/ -d hello"


def limit(count, kind="response", action="http:request"):
    return forbid("limit", action, f"""temporal {{
        count_within(10m, Box::Action::"{action}"::{kind}{{}}) >= {count} }}""")


def can_read(inside):
    inside.launch("cat notes")
    return inside.result()[0] == 0


def controls(box, operation):
    return (box.dir / "private/telemetry/records.jsonl").read_text().count(f'"{operation}"')


@pytest.fixture(autouse=True)
def notes(box):
    box.write("notes", "text")


def test_the_new_rules_apply_at_once(box, inside):
    assert can_read(inside)
    assert "added notes" in reload(box, PERMIT_ALL + NO_NOTES)
    assert not can_read(inside)
    assert "changed notes" in reload(box, PERMIT_ALL + NO_NOTES.replace("*/notes", "*/other"))
    assert can_read(inside)
    (box.config_dir / "policy.dw").write_text(PERMIT_ALL)
    assert json.loads(box.operate("reload", "--json").stdout) == {
        "added": [], "changed": [], "removed": ["notes"]}
    assert controls(box, "policy_installed") == 4


def test_a_changed_macro_is_named(box, inside):
    def policy(name):
        return (f'\ufeff// def\ndef cedar shy(?p) {{ ?p like "*/{name}" || ?p == ";" }};\n'
                + PERMIT_ALL + forbid("def", "fs:read", "shy(context.input.path)"))

    box.policy = policy("notes")
    assert not can_read(inside)
    assert "no rule's text has changed" in reload(box, policy("notes") + "// A comment.")
    assert reload(box, policy("other")).endswith("; changed macro shy\n")
    assert can_read(inside)
    assert reload(box, PERMIT_ALL).endswith("; removed def, macro shy\n")


@pytest.mark.parametrize("text, complaint", [
    (PERMIT_ALL + "forbid (", "policy.dw:2:"), (forbid("x", "fs:raed"), "fs:read"),
    ("@ask " + PERMIT_ALL, "@ask"), (b"\xff\xfe".decode("latin-1"), "error")])
def test_a_bad_policy_changes_nothing(box, inside, text, complaint):
    box.policy += NO_NOTES
    assert not can_read(inside)
    result = try_reload(box, text)
    assert result.returncode == 2 and complaint in result.stderr and "keeps" in result.stderr
    assert not can_read(inside) and inside.output("echo ok > other; cat other") == "ok\n"
    assert controls(box, "policy_refused") == 1


def test_a_file_that_the_run_cannot_protect_is_refused(box, inside):
    box.policy += NO_NOTES
    assert not can_read(inside)
    policy, other = box.config_dir / "policy.dw", box.write("mine.dw", PERMIT_ALL)
    for replace, complaint in [(lambda _: None, "No such file"), (policy.symlink_to, "leads to"),
                               (policy.hardlink_to, "hard link")]:
        policy.unlink(missing_ok=True)
        replace(other)
        result = box.operate("reload")
        assert result.returncode == 1 and complaint in result.stderr and not can_read(inside)
    other.unlink()
    assert box.operate("reload").returncode == 0 and can_read(inside)


def test_a_policy_that_an_editor_replaced_stays_protected(box, inside):
    box.config_dir = box.workspace
    assert can_read(inside)
    box.outside(f"sed -i '$a {NO_NOTES.strip()}' policy.dw")
    assert box.operate("reload").returncode == 0 and not can_read(inside)
    inside.output("""for i in {1..50}; do echo a > f$i && echo b > f$i || exit 1; done
                     ! echo >> policy.dw && ! ln policy.dw copy && ! mv f1 policy.dw""")
    assert (box.workspace / "policy.dw").read_text() == PERMIT_ALL + NO_NOTES


def test_a_changed_config_is_pointed_out(box, inside):
    assert can_read(inside)
    assert "box.toml" not in reload(box, PERMIT_ALL)
    box.config.write_text(box.config.read_text() + "# More.\n")
    assert "box.toml has changed too" in reload(box, PERMIT_ALL)


def test_a_new_limit_sees_the_past_and_none_is_reset(box, inside, serve):
    chat = serve(box, "chat.test")
    inside.output(f"{POST}; {POST}")
    for _ in range(2):
        reload(box, PERMIT_ALL + limit(3))
        assert "[policy: limit]" in inside.output(f"{POST}; {POST}")
    inside.stop()
    inside.process = None
    box.policy += limit(3)
    assert "[policy: limit]" in box.output(POST) and len(chat.requests) == 3


def test_a_new_limit_counts_what_is_in_flight(box, inside, serve):
    chat, release = serve(box, "chat.test"), threading.Event()
    chat.respond = lambda _: release.wait(PATIENCE) and Reply()
    inside.output(f"for i in 1 2; do {POST} &> /dev/null & done")
    wait_until(lambda: len(chat.requests) == 2)
    reload(box, PERMIT_ALL + limit(3))
    inside.launch(f"for i in 1 2 3 4; do {POST} & done; wait")
    wait_until(lambda: len(chat.requests) >= 3 and len(box.decisions("net:connect")) >= 12)
    release.set()
    assert inside.output().count("[policy: limit]") == 3 and len(chat.requests) == 3


def test_an_open_connection_is_decided_again(box, inside):
    server = inside.serve(None, "db.test", tls=False)
    box.gateway += 'passthrough = ["db.test:5432"]\n'
    near, far = Link(inside.dial("db.test", 5432)), until(lambda: server.links)[0]
    reload(box, PERMIT_ALL + limit(1, action="net:connect"))  # It does not count against itself.
    near.send(b"one")
    assert far.read(3) == b"one"
    reload(box, PERMIT_ALL + forbid("offline", "net:connect"))
    near.send(b"two")
    assert far.read(1) == b"" and near.ended() and "[policy: offline]" in inside.denials()


def test_a_rule_may_begin_to_read_the_size_of_bodies(box, inside, serve):
    chat = serve(box, "chat.test")
    upload = "head -c {} /dev/zero | curl -sS --http1.1 -T - https://chat.test/"
    inside.output(upload.format(500))
    reload(box, PERMIT_ALL + forbid("large", "http:request", "context.input.body_bytes > 100"))
    assert "[policy: large]" in inside.output(upload.format(500))
    inside.output(upload.format(50))
    assert [len(request.body) for request in chat.requests] == [500, 50]


def test_what_is_held_follows_the_new_rules(box, inside):
    def rule(name, make=ask):
        return make(name, "fs:write", f'context.input.path like "*/{name}"')

    box.policy += rule("freed") + rule("barred") + rule("kept")
    inside.output("for f in freed barred kept; do touch $f 2> $f.err & done > /dev/null")
    kept, = (item for item in held(box, 3) if item["rule"] == "kept")
    reload(box, PERMIT_ALL + rule("kept") + rule("barred", forbid))
    wait_until(lambda: (box.workspace / "freed").exists()
               and "[policy: barred]" in (box.workspace / "barred.err").read_text())
    assert [item["id"] for item in approvals(box)] == [kept["id"]]
    assert not (box.workspace / "barred").exists()


@both_transports
def test_rules_about_tools_are_checked_against_the_known_list(box, serve, transport):
    shop = Clerk(box, serve, transport)
    box.policy += "@ask " + forbid_tool("look", "pay")
    with wire_agent(box) as agent:
        link = agent.link(shop)
        misfit = try_reload(box, PERMIT_ALL + forbid_tool("x", "pay", "context.input.amonut > 1"))
        assert misfit.returncode == 2 and "amonut" in misfit.stderr
        link.send_call("pay", amount=50)
        held(box)
        reload(box, PERMIT_ALL + forbid_tool("large", "pay", "context.input.amount > 10"))
        assert "[policy: large]" in denial(link.receive())
        assert done(link.call("pay", amount=5))
    assert shop.calls() == [("pay", {"amount": 5})]


def test_reloads_beside_busy_work_lose_nothing(box, inside, serve):
    chat = serve(box, "chat.test")
    box.policy += limit(20)
    inside.launch(f"for i in {{1..30}}; do (cat notes; {POST}) & done; wait")
    wait_until(lambda: chat.requests)
    for number in range(10):
        reload(box, PERMIT_ALL + limit(20) + forbid(f"r{number}", "fs:delete"))
    assert inside.output().count("[policy: limit]") == 10 and len(chat.requests) == 20


def test_a_silent_or_garbled_caller_holds_nothing_up(box, inside):
    box.policy += ask("look", "fs:read", 'context.input.path like "*/notes"')
    inside.launch("cat notes")
    held(box)
    callers = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(100)]
    for caller in callers:
        caller.connect(str(box.dir / "private/control"))
    callers[-1].send(b"\xff" * 20)
    assert callers[-1].recv(9) == b"\x01"
    answer(box, "approve")
    assert inside.output() == "text"
    for caller in callers:
        caller.close()


def test_a_dead_runs_socket_is_no_obstacle(box):
    with box.start("echo up; sleep 60") as run:
        run.stdout.readline()
        wait_until(lambda: box.operate("reload").returncode == 0)
        run.kill()
    assert "is not running" in box.operate("reload").stderr
    with box.start("read") as run:
        wait_until(lambda: box.operate("reload").returncode == 0)
        run.communicate("\n", timeout=PATIENCE)
