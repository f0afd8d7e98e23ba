"""An `@ask` rule holds an operation until the operator answers."""

import json
import signal
import socket
import subprocess

import pytest

from approver import answer, answers, approvals, ask, held, reload
from harness import PATIENCE, PERMIT_LAUNCHES, TMP, Box, copy_binary, forbid, permit, wait_until
from inside import each_version
from mcp_rig import Clerk, both_transports, denial, done, forbid_tool, wire_agent
from websocket_peers import ACCEPT, OFFER, TEXT, frame
from wire import H1, until

PUSHES = 'context.input.program == "git" && context.input.args.contains("push")'
IN_DEPLOY = 'context.input.path like "~/my-project/deploy/*"'
IS_POST = 'context.input.method == "POST"'
HAS_ADDRESS = "context.input has ip"
POST = "curl -sS https://chat.test/post -d hello"


def finish(inside):
    status, output, errors = inside.result()
    return status, output + errors


def test_only_the_approved_push_happens(box, inside):
    box.outside("""git init -q --bare ../remote.git; git init -q
                   git remote add origin ../remote.git
                   git -c user.name=A -c user.email=a@example.test commit -q --allow-empty -m a""")
    box.policy += ('@description("Pushes need a look.")'
                   + ask("pushes", "shell:spawn", PUSHES)
                   + ask("hurry", "shell:spawn", 'context.input.args.contains("HEAD:late")', "1s"))

    def branches():
        return box.outside("git -C ../remote.git branch --format '%(refname:short)'").split()

    inside.launch("git push origin HEAD:wanted")
    push, = held(box)
    assert (push["operation"], push["rule"]) == ("git push origin HEAD:wanted", "pushes")
    assert 240 < push["seconds_left"] <= 300 and branches() == []
    listing = box.operate("approvals").stdout
    assert push["id"] in listing and "pushes: Pushes need a look." in listing
    assert f"box approve {push['id']}" in (box.root / "stderr").read_text()
    answer(box, "approve", push)
    assert finish(inside)[0] == 0

    inside.launch("env git push origin HEAD:unwanted")  # env goes on along PATH after a refusal.
    answer(box, "deny")
    status, text = finish(inside)
    assert status == 126 and "Pushes need a look. The operator was asked, and denied it." in text

    inside.launch("git push origin HEAD:late")
    status, text = finish(inside)
    assert status == 126 and "did not answer within 1 s" in text

    assert branches() == ["wanted"] and approvals(box) == []
    assert answers(box) == ["approved", "denied", "timeout"]
    again = box.operate("approve", push["id"])
    assert again.returncode == 1 and "no operation is held" in again.stderr


def test_other_work_goes_on(box, inside, serve):
    chat = serve(box, "chat.test")
    box.policy += ask("deploy", "fs:write", IN_DEPLOY) + ask("posts", "http:request", IS_POST)
    box.write("deploy/old", "")
    inside.output(f"""echo a > draft
        (mv draft deploy/new; touch moved) &> /dev/null &
        ({POST}; touch posted) &> /dev/null &""")
    waiting = held(box, 2)
    assert "ok" in inside.output("mkdir d; mv d e; echo b > e/f; curl -sS https://chat.test/")
    assert [request.method for request in chat.requests] == ["GET"]
    assert not (box.workspace / "deploy/new").exists()
    for operation in waiting:
        answer(box, "approve", operation)
    wait_until(lambda: all((box.workspace / name).exists() for name in ["moved", "posted"]))
    assert (box.workspace / "deploy/new").read_text() == "a\n"
    assert chat.requests[-1].body == b"hello"


def test_an_approval_is_not_spent_on_a_swapped_path(box, inside):
    box.policy += ask("deploy", "fs:write", IN_DEPLOY)
    box.write("deploy/notes", "")
    box.write("deploy/keys", "")
    inside.output("ln -s deploy/notes link; (echo x > link; touch over) &> /dev/null &")
    first, = held(box)
    inside.output("ln -sfn deploy/keys link")
    answer(box, "approve", first)
    second = wait_until(lambda: [item for item in approvals(box) if item["id"] != first["id"]])[0]
    assert [first["subject"], second["subject"]] == ["~/my-project/deploy/notes",
                                                     "~/my-project/deploy/keys"]
    answer(box, "deny", second)
    wait_until((box.workspace / "over").exists)
    assert box.outside("cat deploy/*") == ""
    assert sorted(answers(box)) == ["denied", "withdrawn"]


def test_a_plain_forbid_or_no_permit_denies_unasked(box):
    box.write("deploy/a", "")
    box.policy = (PERMIT_LAUNCHES + permit("fs:read") + permit("fs:write", when=IN_DEPLOY)
                  + ask("writes", "fs:write", wait="1s")
                  + forbid("never", "fs:write", 'context.input.path like "*/b"'))
    result = box.run("echo x > deploy/b; echo x > c; echo x > deploy/a")
    forbidden, unmatched, unanswered = (line for line in result.stderr.splitlines()
                                        if "policy denied" in line)
    assert "[policy: never]" in forbidden and "[default-deny]" in unmatched
    assert "did not answer" in unanswered and result.stderr.count("policy holds") == 1


def test_what_happened_during_the_wait_still_counts(box, inside, serve):
    chat = serve(box, "chat.test")
    box.write("~/customers/list", "")
    box.policy += ask("posts", "http:request", IS_POST) + forbid("data", "http:request", """temporal
        { formerly within 1h Box::Action::"fs:read"::response{ input.path like "~/cust*" } }""")
    inside.output(f"({POST} > reply; touch over) &> /dev/null &")
    post, = held(box)
    inside.output("cat ~/customers/list")
    answer(box, "approve", post)
    wait_until((box.workspace / "over").exists)
    assert "[policy: data]" in (box.workspace / "reply").read_text() and not chat.requests


def test_a_launch_that_waits_for_its_file_does_not_count_against_itself(box, inside):
    box.write("go.sh", "#!/bin/sh\necho ran\n", 0o755)
    box.policy += ask("look", "fs:read", 'context.input.path like "*/go.sh"') + forbid(
        "once", "shell:spawn", """temporal {
        formerly within 1h Box::Action::"shell:spawn"::response{} }""")
    inside.launch("./go.sh")
    wait_until(lambda: held(box)[0]["seconds_left"] < 300)  # Too long for a shell's retry.
    answer(box, "approve")
    answer(box, "approve")  # The interpreter's read.
    assert inside.output() == "ran\n"
    inside.launch("./go.sh")
    answer(box, "deny")  # The shell looks at the file that it could not start.
    assert "[policy: once]" in finish(inside)[1]


def test_a_limit_that_asks_is_exact(box, inside, serve):
    chat = serve(box, "chat.test")
    box.policy += ask("three", "http:request", """temporal {
        count_within(10m, Box::Action::"http:request"::response{ input.method: "POST" }) >= 3 }""")
    inside.launch(f"for i in 1 2 3 4 5 6; do {POST} & done; wait")
    extra = held(box, 3)
    assert len(chat.requests) == 3
    for verb, operation in zip(["deny", "approve", "deny"], extra):
        answer(box, verb, operation)
    assert inside.output().count("denied it") == 2 and len(chat.requests) == 4


def test_a_connection_is_asked_about_once(box, inside, serve):
    chat = serve(box, "chat.test")
    box.policy += ask("hosts", "net:connect") + forbid("data", "net:connect", """temporal
        { formerly within 1h Box::Action::"fs:read"::response{ input.path: "~/customers" } }""")
    inside.launch(f"{POST} --rate 1/s https://chat.test/again")  # History is looked at between.
    answer(box, "approve")
    assert inside.output().count("ok") == 2
    inside.launch(POST)
    answer(box, "deny")
    assert finish(inside)[0] != 0 and len(chat.requests) == 2


def test_a_question_about_an_address_shows_it(box, inside, serve):
    chat = serve(box, "chat.test")
    box.policy += ask("addresses", "net:connect", HAS_ADDRESS)
    inside.launch(POST)
    held(box)
    assert "address    127.0.0.1" in box.operate("approvals").stdout and not chat.requests
    answer(box, "approve")
    assert "ok" in inside.output()


def test_an_approved_websocket_outlasts_a_reload(box, inside):
    server = inside.serve(H1)
    box.policy += ask("sockets", "http:request")
    client = inside.client(H1)
    call = client.request("/socket", OFFER)
    answer(box, "approve", until(lambda: approvals(box))[0])
    request = server.next()
    request.begin(101, ACCEPT)
    assert call.status() == 101
    reload(box, box.policy + forbid("other", "fs:delete"))
    client.link.send(frame(TEXT, b"hello"))
    until(lambda: request.link.ending or b"hello" in request.link.received)
    assert not request.link.ending


@each_version
def test_an_approved_request_outlasts_the_servers_patience(box, inside, version):
    server = inside.serve(version)
    box.policy += ask("posts", "http:request", IS_POST)
    inside.launch("curl -sS https://api.test/ -d hello")
    post, = until(lambda: approvals(box))
    first = until(lambda: server.links)[0]
    until(lambda: first.ready)
    first.close()
    assert approvals(box)
    answer(box, "approve", post)
    request = server.next()
    assert request.read(5) == b"hello"
    request.reply(b"thanks")
    assert inside.output() == "thanks"


@pytest.mark.parametrize("action, when, command", [
    ("shell:spawn", 'context.input.program == "git"', "git init"),
    ("fs:write", IN_DEPLOY, "touch deploy/new"),
    ("net:connect", "true", POST),
    ("net:connect", "true", "curl -sS http://chat.test/"),
    ("net:connect", HAS_ADDRESS, POST),
    ("net:connect", HAS_ADDRESS, POST + " --noproxy chat.test"),
    ("net:connect", HAS_ADDRESS, "curl -sS telnet://chat.test:5432"),
    ("http:request", IS_POST, POST + " --http1.1"),
    ("http:request", IS_POST, POST + " --http2")])
def test_it_is_withdrawn_when_its_caller_goes(box, inside, serve, action, when, command):
    chat = serve(box, "chat.test")
    box.gateway += 'passthrough = ["chat.test:5432"]\n'
    box.policy += ask("look", action, when)
    box.write("deploy/old", "")
    inside.output(f"{command} &> /dev/null & echo $! > {TMP}/pid")
    operation, = held(box)
    inside.output(f"kill -9 $(cat {TMP}/pid)")
    wait_until(lambda: answers(box) == ["withdrawn"])
    assert approvals(box) == [] and box.operate("approve", operation["id"]).returncode == 1
    assert not chat.requests and box.outside("ls -A . deploy").split() == [
        ".:", "deploy", "deploy:", "old"]


def test_only_a_signal_to_end_interrupts_the_wait(box, inside):
    box.policy += ask("deploy", "fs:write", IN_DEPLOY)
    box.write("deploy/old", "")
    box.write("writer.py", """import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
open("deploy/a", "w")
open("deploy/b", "w")""")
    inside.output(f"python3 writer.py &> /dev/null & echo $! > {TMP}/pid")
    first, = held(box)
    inside.output("sleep 0.3")
    answer(box, "approve", first)
    wait_until(lambda: [item["subject"][-1] for item in approvals(box)] == ["b"])
    inside.output(f"kill $(cat {TMP}/pid)")
    wait_until(lambda: answers(box) == ["approved", "withdrawn"])
    assert box.outside("ls deploy").split() == ["a", "old"]


def test_a_run_can_end_while_operations_are_held(box, serve):
    chat = serve(box, "chat.test")
    box.policy += ask("deploy", "fs:write", IN_DEPLOY) + ask("posts", "http:request", IS_POST)
    box.write("deploy/old", "")
    with box.start(f"{POST} & touch deploy/new") as run:
        held(box, 2)
        run.send_signal(signal.SIGTERM)
        assert "Sanitizer" not in run.communicate(timeout=PATIENCE)[1]
    assert answers(box) == ["withdrawn"] * 2
    assert not chat.requests and not (box.workspace / "deploy/new").exists()
    stopped = box.operate("approvals")
    assert stopped.returncode == 1 and "is not running" in stopped.stderr


def test_nothing_in_the_box_can_answer(box, inside):
    box.policy += ask("deploy", "fs:write", IN_DEPLOY)
    box.write("deploy/old", "")
    copy_binary(box.workspace / "box")
    box.write("own.toml", f'name = "x"\nbox_dir = "{box.dir}"\n[agent]\ncommand = ["true"]\n')
    inside.output("(touch deploy/new; touch over) &> /dev/null &")
    operation, = held(box)
    control = box.dir / "private/control"
    (box.workspace / "alias").hardlink_to(control)
    inside.launch(f"./box approve {operation['id']} --config own.toml")
    assert finish(inside)[0] == 1
    for path in [control, "alias"]:
        inside.launch(f"""python3 -c 'import socket as s
s.socket(s.AF_UNIX, s.SOCK_SEQPACKET).connect("{path}")'""")
        status, text = finish(inside)
        assert status == 1 and ("PermissionError" in text or "FileNotFoundError" in text)
    assert [item["id"] for item in approvals(box)] == [operation["id"]]
    assert not (box.workspace / "deploy/new").exists()
    subprocess.run(["./box", "approve", operation["id"], "--config", "own.toml"], env=box.env,
                   cwd=box.workspace, check=True)
    wait_until((box.workspace / "deploy/new").exists)


def test_another_box_cannot_be_given_the_socket(box, inside, authority):
    inside.output("true")
    other = Box(box.root / "other", authority)
    with socket.socket(socket.AF_UNIX) as harmless:
        harmless.bind(str(box.root / "harmless"))
        other.agent = f'sockets = ["{box.root}/harmless"]\n'
        assert other.output("echo ran") == "ran\n"
    other.agent = f'sockets = ["{box.dir}/private/control"]\n'
    result = other.run("echo ran")
    assert (result.returncode, result.stdout) == (1, "") and "private box state" in result.stderr


def test_hostile_text_is_shown_inert_and_never_cut_silently(box, inside):
    box.policy += ask("look", "shell:spawn", 'context.input.program == "git"')
    inside.launch(r"git $'\e[2J\n' $(printf %9000s | tr ' ' a) --force")
    operation, = held(box)
    listing = box.operate("approvals").stdout
    assert "\x1b" not in listing + (box.root / "stderr").read_text() and "CUT" in listing
    assert operation["input"]["args"][::2] == ["\x1b[2J\n", "--force"]
    denied = json.loads(box.operate("deny", operation["id"], "--json").stdout)
    assert denied["id"] == operation["id"]
    assert finish(inside)[0] == 126


def test_too_many_held_are_denied(box, inside):
    box.policy += ask("deploy", "fs:write", IN_DEPLOY)
    box.write("deploy/old", "")
    inside.output("for i in {1..256}; do (: > deploy/$i) &> /dev/null & done")
    first = held(box, 256)[0]
    inside.launch(": > deploy/more")
    assert finish(inside)[0] == 1 and "too many operations wait" in inside.denials()
    answer(box, "approve", first)
    wait_until(lambda: len(box.outside("ls deploy").split()) == 2)


@both_transports
def test_a_tool_call_is_held_with_its_arguments(box, serve, transport):
    shop = Clerk(box, serve, transport)
    box.policy += ("@ask " + forbid_tool("large", "pay", "context.input.amount > 10")
                   + "@ask " + forbid_tool("wipes", "wipe"))
    with wire_agent(box) as agent:
        link = agent.link(shop)
        assert "wipe" in link.tools()
        large = link.send_call("pay", amount=50, to="x" * 5000)
        operation, = held(box)
        assert operation["arguments"] == {"amount": 50, "to": "x" * 5000}
        assert done(link.call("pay", amount=5))
        answer(box, "approve", operation)
        reply = link.receive()
        assert reply["id"] == large and done(reply)

        link.send_call("wipe")
        answer(box, "deny")
        assert "denied it" in denial(link.receive())
    assert [arguments["amount"] for _, arguments in shop.calls()] == [5, 50]


def test_a_cancelled_tool_call_is_withdrawn(box, serve):
    shop = Clerk(box, serve, "stdio")
    box.policy += "@ask " + forbid_tool("wipes", "wipe")
    with wire_agent(box) as agent:
        link = agent.link(shop)
        number = link.send_call("wipe")
        held(box)
        link.cancel(number)
        wait_until(lambda: answers(box) == ["withdrawn"])
        assert done(link.call("note", text="a"))
    assert [name for name, _ in shop.calls()] == ["note"]


@pytest.mark.parametrize("words", [["approve"], ["deny", "a", "b"], ["approvals", "a"],
                                   ["reload", "--jsn"]])
def test_bad_usage(box, words):
    box.save()
    result = box.operate(*words)
    assert result.returncode == 2 and result.stderr.startswith("box: error: ")
