"""A stdio MCP server starts by its name, in a sandbox of its own, behind a broker."""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import PATH, PATIENCE, descendants, forbid, permit, process_table
from harness import unavailable, wait_until
from journal import entries

SERVER = r'''#!/usr/bin/env python3
import json, os, signal, sys, time

TOOLS = ["seen", "about", "sized", "read", "raw", "later", "release", "crash", "hang", "shout"]
seen, kept = [], []

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def call(id, name, arguments):
    if name == "seen":
        return seen[:-1]
    if name == "about":
        return {"argv": sys.argv[1:], "cwd": os.getcwd(), "pid": os.getpid()}
    if name == "sized":
        return "x" * arguments["size"]
    if name == "read":
        try:
            return open(arguments["path"]).read()
        except OSError as error:
            return error.strerror
    if name == "raw":
        return print(arguments["text"], flush=True)
    if name == "later":
        return kept.append(id)
    if name == "release":
        while kept:
            send(id=kept.pop(0), result={"value": "late"})
    if name == "shout":
        sys.stderr.write("loud\n" * arguments["lines"])
    if name == "crash":
        sys.exit("last words")
    if name == "hang":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(600)
    return "done"

for line in sys.stdin:
    seen.append(line.rstrip("\n")[:500])
    message = json.loads(line)
    method, params = message.get("method"), message.get("params", {})
    if method == "tools/list":
        send(id=message["id"], result={"tools": [
            {"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]})
    elif method == "tools/call":
        value = call(message["id"], params["name"], params["arguments"])
        if value is not None:
            send(id=message["id"], result={"value": value})
    elif method and "id" in message:
        send(id=message["id"], result={})
'''
PING = '{"jsonrpc":"2.0","id":1,"method":"ping"}'
PONG = '{"jsonrpc": "2.0", "id": 1, "result": {}}\n'


def add_server(box, name="notes", *arguments, text=SERVER, program=None, extra=""):
    """Its program lies where the agent can read nothing."""
    script = box.root / "servers" / name
    script.parent.mkdir(exist_ok=True)
    script.write_text(text)
    script.chmod(0o755)
    command = [program, str(script)] if program else [name]
    box.tables += (f'[mcp.{name}]\ntype = "stdio"\ncommand = {json.dumps([*command, *arguments])}\n'
                   f'env.PATH = "{script.parent}:{PATH}"\n{extra}\n')
    if program:
        box.tables += f'filesystem.read_file = ["{script}"]\n'
    return script


class Client:
    def __init__(self, process):
        self.process = process
        self.count = 0

    def write(self, *lines):
        self.process.stdin.write("".join(f"{line}\n" for line in lines))
        self.process.stdin.flush()

    def read(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def call(self, name, **arguments):
        self.count += 1
        self.write(tool_call(f"call-{self.count}", name, **arguments))
        reply = self.read()
        assert reply["id"] == f"call-{self.count}"
        return reply["result"]["value"] if "result" in reply else reply["error"]

    def close(self):
        """The exit status and the standard error."""
        rest, errors = self.process.communicate(timeout=PATIENCE)
        assert rest == ""
        return self.process.returncode, errors


def frame(**message):
    return json.dumps({"jsonrpc": "2.0", **message})


def tool_call(id, name, **arguments):
    return frame(id=id, method="tools/call", params={"name": name, "arguments": arguments})


def cancel(id):
    return frame(method="notifications/cancelled", params={"requestId": id})


@contextlib.contextmanager
def connected(box, script="exec notes"):
    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE)
    with box.start(script) as process:
        try:
            client = Client(process)
            client.write(frame(id=0, method="tools/list"))
            assert client.read()["result"]["tools"]
            yield client
        finally:
            signal.alarm(0)
            process.kill()


def log_of(box, name="notes"):
    return box.dir / f"private/mcp/{name}.log"


def need_node():
    if not shutil.which("node", path=PATH):
        unavailable("node is not installed")


@pytest.mark.parametrize("script", [
    "exec notes --mine",
    "env notes; exit",
    """python3 -c 'import subprocess; subprocess.run(["notes", "--mine"])'""",
    """node -e 'const c = child_process.spawn("notes", ["--mine"]);
                process.stdin.pipe(c.stdin); c.stdout.pipe(process.stdout)'""",
])
def test_the_name_starts_the_configured_command(box, script):
    if script.startswith("node"):
        need_node()
    program = add_server(box, "notes", "--configured")
    with connected(box, f"(: < {program}) 2>&- || {{ {script}; }}") as client:
        about = client.call("about")
        assert (about["argv"], about["cwd"]) == (["--configured"], str(box.workspace))
        assert client.close() == (0, "")
    [start] = [entry["input"] for entry in entries(box.dir)
               if entry["kind"] == "request" and entry["input"].get("program") == "notes"]
    assert (start["program_path"], start["args"]) == (str(program), ["--configured"])


def test_a_program_that_the_agent_can_see_is_brokered_too(box):
    program = box.write("~/bin/notes", SERVER, 0o755)
    box.env["PATH"] = box.agent_env["PATH"] = f"{program.parent}:{PATH}"
    box.tables = '[mcp.notes]\ntype = "stdio"\ncommand = ["notes"]\n'
    box.policy += forbid("no_about", "mcp:call",
                         'context.input has tool && context.input.tool == "about"')
    for script in ["exec notes", f"exec {program}"]:
        with connected(box, script) as client:
            assert "[policy: no_about]" in client.call("about")["message"]


def test_a_node_script_under_node_modules_is_a_server(box):
    need_node()
    modules = box.root / "node_modules"
    (modules / "notes").mkdir(parents=True)
    (modules / ".bin").mkdir()
    (modules / "notes/answer.js").write_text(f"module.exports = {json.dumps(PONG)}")
    (modules / "notes/cli.js").write_text("""#!/usr/bin/env node
        process.stdin.on("data", () => process.stdout.write(require("./answer")))""")
    (modules / "notes/cli.js").chmod(0o755)
    (modules / ".bin/notes").symlink_to("../notes/cli.js")
    box.env["PATH"] = f"{modules}/.bin:{PATH}"
    box.tables = ('[mcp.notes]\ntype = "stdio"\ncommand = ["notes"]\n'
                  f'filesystem.read = ["{modules}"]')
    box.policy = permit("shell:spawn", when='context.input.program == "notes"')
    assert box.output("notes", input=PING + "\n") == PONG


def test_a_start_is_decided_from_the_config(box):
    add_server(box, "notes", "--configured")
    add_server(box, "other")
    box.policy += forbid("not_that", "shell:spawn", 'context.input.args.contains("--configured")')
    result = box.run(f"notes; echo $?; other --configured <<< '{PING}'")
    assert result.stdout == "126\n" + PONG
    assert 'box: MCP server "notes" may not start: ' in result.stderr
    assert "[policy: not_that]" in result.stderr
    assert not log_of(box).exists() and log_of(box, "other").exists()


def test_the_agent_keeps_its_other_uses_of_a_runner(box):
    scripts = [add_server(box, name, program="perl", text=f'<STDIN>; print STDERR "{name}\\n"')
               for name in ("one", "two")]
    secret = box.write("~/.ssh/key", "private")
    box.tables += f'filesystem.read = ["{secret.parent}"]\n'
    assert box.output(f"""
        perl -e 'print "own\\n"'; echo 'print "piped\\n"' | perl
        perl -e 'open F, "{secret}" or print "refused\\n"'
        perl {scripts[1]} --ignored </dev/null""") == "own\npiped\nrefused\n"
    assert log_of(box, "two").read_text() == "two\n" and not log_of(box, "one").exists()


def test_a_runner_that_only_the_server_has_explains_itself(box):
    add_server(box, "uvx", "notes")
    result = box.run(f"uvx else; echo $?; uvx notes <<< '{PING}'")
    assert result.stdout == "127\n" + PONG and "has no `uvx` of its own" in result.stderr


def test_a_server_has_its_own_files_and_its_own_secrets(box, serve):
    granted, other = box.write("~/.ssh/key", "private"), box.write("plan", "text")
    add_server(box, extra='filesystem.read = ["~/.ssh"]')
    with connected(box, f"cat {granted} {log_of(box)} >&2; exec notes") as client:
        assert client.call("read", path=str(granted)) == "private"
        assert client.call("read", path=str(other)) == "No such file or directory"
        assert "is a credential store" in client.close()[1]

    api = serve(box, "api.test")
    box.bind("TOKEN", "made-up-key-0123456789", "api.test", extra='only = ["mcp.fetch"]')
    fetch = 'curl -s -o /dev/null -H "Authorization: Bearer $TOKEN" https://api.test/'
    add_server(box, "fetch", text=f"#!/bin/bash\n{fetch}server")
    box.output(f"{fetch}agent; fetch")
    assert [request.path for request in api.requests] == ["/server"]


def test_each_connection_has_a_confined_broker_of_its_own(box):
    add_server(box)
    box.bind("TOKEN", "made-up-key-0123456789", "api.test")
    with connected(box, "sleep 600 | notes >/dev/null & exec notes") as client:
        def brokers():
            return [pid for pid, name in descendants(client.process.pid).items()
                    if name == "box-broker"
                    and "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()]

        wait_until(lambda: len(brokers()) == 2)
        for pid in brokers():
            with pytest.raises(PermissionError):
                os.listdir(f"/proc/{pid}/fd")


def test_the_server_gets_the_judged_bytes_in_order_and_nothing_denied(box):
    add_server(box)
    box.policy += forbid("no_crash", "mcp:call",
                         'context.input has tool && context.input.tool == "crash"')
    lines = []
    for i in range(1, 100):
        lines += ['{ "params":{"name":"later","arguments":{"n":1.50}},"method":"tools/call",'
                  f'"jsonrpc":"2.0","id":{i}}}',
                  frame(method="notifications/step", params={"i": i})]
    with connected(box) as client:
        client.write(*lines[:50], tool_call("bad", "crash"), *lines[50:])
        denial = client.read()
        assert (denial["id"], denial["error"]["code"]) == ("bad", -32001)
        assert "[policy: no_crash]" in denial["error"]["message"]
        assert denial["error"]["message"].endswith(" (tools/call)")
        assert client.call("seen")[1:] == lines


def test_a_call_that_waits_holds_up_nothing_and_can_be_cancelled(box):
    add_server(box)
    box.policy += """
        @id("once") forbid (principal, action == Box::Action::"mcp:call", resource)
        when { context.input has tool && context.input.tool == "later" }
        when temporal { formerly within 1h
          Box::Action::"mcp:call"::response{ input.tool: "later" } };"""
    with connected(box) as client:
        first = tool_call("first", "later")
        client.write(first, tool_call("second", "later"), tool_call("third", "later"), PING)
        assert client.read()["id"] == 1
        client.write(cancel("second"))
        assert client.call("seen")[1:] == [first, PING]
        client.write(tool_call("go", "release"))
        replies = {reply["id"]: reply for reply in (client.read() for _ in range(3))}
        assert replies.keys() == {"first", "third", "go"}
        assert "[policy: once]" in replies["third"]["error"]["message"]
        assert not any("second" in line for line in client.call("seen"))


def test_only_an_open_request_gets_a_reply(box):
    add_server(box)
    with connected(box) as client:
        client.write(tool_call(1, "later"), PING)
        assert "yet to answer" in client.read()["error"]["message"]
        client.call("seen")
        client.write(cancel(1), PING)
        assert "yet to answer" in client.read()["error"]["message"]
        assert client.call("release") == "done"
        client.write(PING)
        assert client.read() == json.loads(PONG)
        answers = "\n".join(frame(id=id, result={"value": value})
                            for id, value in [(99, "unasked"), (2, "once"), (2, "twice")])
        client.write(tool_call(2, "raw", text=answers))
        assert client.read()["result"] == {"value": "once"}
        assert cancel(1) in client.call("seen")


def test_a_bad_frame_is_explained_and_never_sent(box):
    add_server(box)
    cases = [
        ("hello", None, "not valid JSON"),
        (f"[{PING}]", None, "is a batch"),
        ('{"jsonrpc":"2.0","id":2,"method":"ping","method":"ping"}', 2, "repeated key"),
        ('{"method":"ping","params":{"a":"' + "x" * (33 << 20) + '"},"id":3}', 3, "longer than"),
    ]
    with connected(box) as client:
        for line, id, words in cases:
            client.write(line, "")
            reply = client.read()
            assert reply["id"] == id and words in reply["error"]["message"]
        assert len(client.call("seen")) == 1


def test_a_server_hears_why_it_gets_no_reply(box):
    add_server(box)
    box.policy += forbid("no_roots", "mcp:call", 'context.input.method == "roots/list"')
    asked = [("a", "sampling/createMessage"), ("b", "sampling/createMessage"), ("c", "roots/list")]
    with connected(box) as client:
        client.write(tool_call(1, "raw", text="\n".join(frame(id=i, method=m) for i, m in asked)))
        assert [client.read()["id"] for _ in asked] == ["a", "b", "c"]
        client.write('{"jsonrpc":"2.0","id":"a","result":{"k":1,"k":2}}', frame(id="b", result={}),
                     frame(id="c", result={}), frame(id="unasked", result={}))
        assert client.read()["id"] is None
        bad, good, denied = map(json.loads, client.call("seen")[2:])
        assert bad["id"] == "a" and "repeated key" in bad["error"]["message"]
        assert good == {"jsonrpc": "2.0", "id": "b", "result": {}}
        assert denied["id"] == "c" and "[policy: no_roots]" in denied["error"]["message"]


def test_large_messages_cross_in_both_directions(box):
    add_server(box)
    with connected(box) as client:
        client.write(tool_call(1, "sized", size=10_000_000),
                     tool_call(2, "sized", size=1, pad="y" * 10_000_000))
        assert [len(client.read()["result"]["value"]) for _ in range(2)] == [10_000_000, 1]


def test_a_client_that_does_not_read_stops_the_server_and_loses_nothing(box):
    add_server(box)
    with connected(box) as client:
        client.write(*(tool_call(i, "sized", size=500_000) for i in range(1, 101)))
        wait_until(lambda: len(box.decisions("mcp:call")) > 100)
        taken = wait_until(lambda: [entry for entry in entries(box.dir)
                                    if "is_error" in entry.get("output", {})])
        assert len(taken) < 20
        assert [client.read()["id"] for _ in range(100)] == list(range(1, 101))


def test_a_crash_fails_the_open_calls_and_names_the_log(box):
    add_server(box)
    with connected(box, f"notes; echo status $? >&2; notes <<< '{PING}' >&2") as client:
        client.write(tool_call(1, "later"), tool_call(2, "crash"))
        for id in (1, 2):
            reply = client.read()
            assert reply["id"] == id and str(log_of(box)) in reply["error"]["message"]
        errors = client.close()[1]
    assert '"notes" exited with status 1' in errors and errors.endswith("status 1\n" + PONG)
    assert "last words" in log_of(box).read_text() and "last words" not in errors


def test_a_server_that_cannot_run_fails_the_first_request(box):
    add_server(box, text="#!/absent/interpreter\n")
    result = box.run("notes", input=PING + "\n")
    assert result.returncode == 126 and "ended before it answered" in result.stdout
    assert "No such file" in log_of(box).read_text()


def test_garbage_is_logged_with_one_notice(box):
    add_server(box)
    with connected(box) as client:
        client.write(tool_call(1, "raw", text='Listening\n{"id":1,"result":{oops}}'))
        reply = client.read()
        assert reply["id"] == 1 and "not valid JSON" in reply["error"]["message"]
        assert client.call("sized", size=1) == "x"
        status, errors = client.close()
    assert status == 0 and errors.count("printed something other than MCP") == 1
    assert "Listening" in log_of(box).read_text()


def test_the_log_is_bounded(box):
    add_server(box)
    with connected(box) as client:
        assert client.call("shout", lines=2_000_000) == "done"
        assert client.close() == (0, "")
    sizes = {log.name: log.stat().st_size for log in log_of(box).parent.iterdir()}
    assert sizes.keys() == {"notes.log", "notes.log.1"} and max(sizes.values()) <= 1 << 20


def test_a_server_that_hangs_is_timed_out_and_then_ended(box):
    add_server(box)
    with connected(box) as client:
        client.write(tool_call(1, "hang"), frame(id=2, method="tools/list"),
                     tool_call(3, "about", pad="y" * 2_000_000))
        reply = client.read()
        assert reply["id"] == 2 and "did not answer within 30 s" in reply["error"]["message"]
        rest, errors = client.process.communicate(timeout=PATIENCE)
        assert [json.loads(line)["id"] for line in rest.splitlines()] == [1, 3]
        assert client.process.returncode == 128 + signal.SIGKILL and "did not exit" in errors


def test_a_broker_that_dies_takes_only_its_server(box):
    add_server(box)
    with connected(box, f"notes; notes <<< '{PING}' >&2") as client:
        running = descendants(client.process.pid)
        [broker] = [pid for pid, name in running.items() if name == "box-broker"]
        [server] = [pid for pid, name in running.items() if name == "python3"]
        os.kill(broker, signal.SIGKILL)
        status, errors = client.close()
    assert status == 0 and "its broker died" in errors and errors.endswith(PONG)
    assert server not in process_table()


@pytest.mark.parametrize("way", ["undisturbed", "close", "signal"])
def test_an_error_that_the_agent_provokes_is_no_sure_failure(box, way):
    add_server(box, text=SERVER.replace("for line in sys.stdin:", """
import atexit
atexit.register(lambda: [send(id=id, error={"code": 0, "message": "closed"}) for id in kept])
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
for line in sys.stdin:"""))
    with connected(box) as client:
        client.write(tool_call(1, "later"))
        client.call("seen")
        if way == "undisturbed":
            client.write(tool_call(2, "crash"))
        elif way == "close":
            client.process.stdin.close()
        else:
            [relay] = [pid for pid, name in descendants(client.process.pid).items()
                       if name == "notes"]
            os.kill(relay, signal.SIGTERM)
        assert client.read()["error"]["message"] == "closed"
        [unsure] = [bool(entry.get("unsure")) for entry in entries(box.dir)
                    if entry["kind"] == "response" and entry["action"] == "mcp:call"
                    and entry["input"].get("tool") == "later"]
        assert unsure == (way != "undisturbed")


def test_a_signal_reaches_the_server(box):
    add_server(box)
    assert box.output(f"""
        coproc {{ exec notes; }}; pid=$COPROC_PID
        echo '{PING}' >&${{COPROC[1]}}; read -u ${{COPROC[0]}}
        kill $pid; wait $pid; echo $?""") == "143\n"


def test_files_serve_as_streams_and_the_agents_flags_are_left_alone(box):
    add_server(box)
    assert box.output(f"""
        printf '{PING}' > in; notes < in > out; cat out; notes < in
        python3 -c 'import os; print(os.get_blocking(1))'""") == PONG * 2 + "True\n"
