"""Records reach their files and collectors, and the agent's own telemetry cannot pass for them."""

import json
import os
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from harness import BOX, PATIENCE, PERMIT_ALL, descendants, forbid, not_under, wait_until
from mcp_rig import Clerk, both_transports, wire_agent
from standin import Handler, Reply, StandIn
from test_secrets import readable_memory

KEY = "made-up-collector-key-7d41c09e"
POLICY = "strands.box.policy."
SIGNALS = {"logs": ("resourceLogs", "scopeLogs", "logRecords"),
           "traces": ("resourceSpans", "scopeSpans", "spans"),
           "metrics": ("resourceMetrics", "scopeMetrics", "metrics")}


@pytest.fixture(autouse=True)
def closed_files(box):
    box.policy = PERMIT_ALL + forbid("closed", "fs:write", 'context.input.path like "*/closed-*"')


def be_denied(*numbers):
    return "".join(f"{{ : > closed-{number}; }} 2> /dev/null || :; " for number in numbers)


def declare(box, label, kind, destination, extra=""):
    box.tables += f'[telemetry.{label}]\nkind = "{kind}"\ndestination = "{destination}"\n{extra}\n'


def attributes(holder):
    return {item["key"]: next(iter(item["value"].values()))
            for item in holder.get("attributes", [])}


def items(requests, kind="logs", source="box"):
    """Each record, span or metric of that source, with its `resource` and its `scope`."""
    resources, scopes, members = SIGNALS[kind]
    return [{**item, "resource": attributes(resource["resource"]), "scope": scope["scope"]}
            for request in requests for resource in request.get(resources, [])
            if attributes(resource["resource"])["strands.box.source"] == source
            for scope in resource[scopes] for item in scope[members]]


def values(requests, name):
    return [found[name] for found in map(attributes, items(requests)) if name in found]


def denied(requests):
    return [int(path.rpartition("-")[2]) for path in values(requests, "file.path")
            if "/closed-" in path]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def default_file(box):
    return box.dir / "private/telemetry/records.jsonl"


def spool(box):
    return sorted(path.name for path in (box.dir / "private/spool/c").iterdir())


def run_until(box, script, condition):
    """Keeps the box running after the script until the condition holds. Gives standard error."""
    with box.start(script + "read") as running:
        wait_until(condition)
        return running.communicate("\n", timeout=PATIENCE)[1]


class Collector:
    """Answers with each of `statuses` in turn, and then with `status`."""

    def __init__(self, server):
        self.server, self.statuses, self.status, self.taken = server, [], 200, []
        server.respond = self.respond

    def respond(self, request):
        status = self.statuses.pop(0) if self.statuses else self.status
        if status == 200:
            self.taken.append(json.loads(request.body))
        return Reply(status, json.dumps({"echo": request.headers}).encode())


@pytest.fixture
def collector(box):
    server = StandIn(None)
    declare(box, "c", "otlp", f"http://localhost:{server.server_port}")
    yield Collector(server)
    server.close()


# ---- Files ----

def test_each_file_takes_what_it_includes_and_the_default_is_off(box):
    declare(box, "all", "file", "~/logs/new/all.jsonl")
    declare(box, "denials", "file", box.dir / "private/denials.jsonl", 'include = ["deny"]')
    declare(box, "rest", "file", box.root / "rest.jsonl", 'include = ["permit", "trace"]')
    box.output(be_denied(1) + ": > open")
    seen = [(set(values(found, POLICY + "verdict")), values(found, "strands.box.control.operation"))
            for found in map(lines, [box.home / "logs/new/all.jsonl",
                                     box.dir / "private/denials.jsonl", box.root / "rest.jsonl"])]
    course = ["box_started", "policy_installed", "box_stopped"]
    assert seen == [({"deny", "permit"}, course), ({"deny"}, []), ({"permit"}, course)]
    assert not default_file(box).exists()
    assert (box.root / "rest.jsonl").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("unwatched", [False, True])
def test_a_file_in_the_workspace_is_out_of_the_agents_reach(box, unwatched):
    target = box.write("logs/r.jsonl", "")
    os.link(target, box.workspace / "second-name")
    declare(box, "f", "file", target)
    if unwatched:
        box.filesystem = {name: [box.workspace] for name in ("read", "write", "unwatched")}
    attempts = ["cat logs/r.jsonl", "echo forged >> logs/r.jsonl", "rm logs/r.jsonl",
                "cat second-name", "echo forged >> second-name", "ln logs/r.jsonl third-name",
                "echo forged > logs/r.jsonl.1", "echo forged > logs/r.jsonl.agent",
                "mv logs/other logs/r.jsonl", "mv logs moved"]
    result = box.run("echo fine > logs/other; cat logs/other;"
                     + "".join(f"{attempt} && echo 'worked: {attempt}';" for attempt in attempts))
    assert result.stdout == "fine\n" and "holds the box's records" in result.stderr
    assert sorted(path.name for path in target.parent.iterdir()) == ["other", "r.jsonl"]
    assert values(lines(target), POLICY + "rule").count("enforcement:reach-floor") >= len(attempts)


def test_a_file_that_holds_something_else_is_left_as_it_is(box):
    notes = box.write("~/notes.txt", "one\ntwo, with no line break")
    declare(box, "f", "file", notes)
    result = box.run("touch ran")
    assert result.returncode == 1 and "notes.txt holds something other than" in result.stderr
    assert notes.read_text() == "one\ntwo, with no line break"
    assert not (box.workspace / "ran").exists()


# ---- Collectors ----

def test_a_collector_on_loopback_gets_what_a_file_gets(box, collector):
    declare(box, "f", "file", "~/all.jsonl")
    errors = run_until(box, be_denied(*range(1500)), lambda: 1499 in denied(collector.taken))
    assert items(collector.taken) == items(lines(box.home / "all.jsonl"))
    assert denied(collector.taken) == list(range(1500))
    assert {(request.path, request.headers["content-type"])
            for request in collector.server.requests} == {("/v1/logs", "application/json")}
    assert "telemetry" not in errors and spool(box) == []


@pytest.mark.parametrize("secret, header, value", [
    ('secret.ref = "env://OTLP_KEY"', "authorization", f"Bearer {KEY}"),
    ('secret = { ref = "secret://OTLP_KEY", header = "X-Api-Key" }', "x-api-key", KEY)])
def test_only_the_collector_gets_its_secret(box, serve, secret, header, value):
    collector = Collector(serve(box, "otlp.test"))
    collector.statuses = [400]  # Its replies echo the secret.
    box.env["OTLP_KEY"] = KEY
    declare(box, "c", "otlp", "https://otlp.test/base/", secret)
    result = box.run("env; cat /proc/*/environ; curl -sS https://otlp.test/mine -d '{}' >&2")
    assert {(request.path, request.headers.get(header)) for request in collector.server.requests
            } == {("/base/v1/logs", value), ("/mine", None)}
    assert "HOME=" in result.stdout and "OTLP_KEY" not in result.stdout
    assert KEY not in result.stdout + result.stderr
    assert [path for path in box.home.rglob("*")
            if path.is_file() and KEY.encode() in path.read_bytes()] == []
    refused = box.run("touch ran", KEY)
    assert refused.returncode == 1 and "OTLP_KEY" in refused.stderr
    assert KEY not in refused.stderr and "placeholder" not in refused.stderr


@not_under("asan tsan", "the runtime copies the environment, and maps terabytes")
def test_the_monitor_keeps_no_copy_of_the_secret_and_the_courier_is_confined(box, collector):
    box.env.update(OTLP_KEY=KEY, SAME_VALUE=KEY)
    box.tables += 'secret.ref = "env://OTLP_KEY"\n'
    with box.start("read") as running:
        wait_until(lambda: collector.taken)
        memory = b"".join(readable_memory(running.pid))
        assert str(box.workspace).encode() in memory and KEY.encode() not in memory
        courier, = [pid for pid, name in descendants(running.pid).items() if name == "box-courier"]
        assert "Seccomp:\t2" in Path(f"/proc/{courier}/status").read_text()
        with pytest.raises(PermissionError):
            next(readable_memory(courier))
    assert not Path(f"/proc/{courier}").exists()


def test_a_collector_whose_certificate_is_wrong_gets_nothing(box, serve):
    server = serve(box, "other.test")
    box.hosts["otlp.test"] = server.address
    declare(box, "c", "otlp", "https://otlp.test")
    result = box.run(":")
    assert "the certificate of otlp.test was rejected" in result.stderr and server.requests == []


def test_a_collector_is_reached_through_the_upstream_proxy_unless_it_is_local(box, collector):
    far, asked = Collector(StandIn(None)), []

    class Tunnel(Handler):
        """Is its own far end."""

        def do_CONNECT(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()

    far.server.RequestHandlerClass = Tunnel
    box.gateway = f'upstream_proxy = "http://{far.server.address}"\n'
    declare(box, "far", "otlp", "http://otlp.test:4318")
    box.output(be_denied(1))
    far.server.close()
    assert set(asked) == {"otlp.test:4318"} and denied(far.taken) == denied(collector.taken) == [1]


def test_what_a_collector_missed_is_sent_in_order_by_a_later_run(box):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        declare(box, "c", "otlp", f"http://127.0.0.1:{closed.getsockname()[1]}")
        for number in (1, 2):
            result = box.run(be_denied(number) + "exit 7")
            assert result.returncode == 7 and "Connection refused" in result.stderr
            assert f"of records wait in {box.dir}/private/spool/c for the next" in result.stderr
    collector = Collector(StandIn(None))
    box.tables = ""
    declare(box, "c", "otlp", f"http://{collector.server.address}")
    box.output(be_denied(3))
    collector.server.close()
    assert denied(collector.taken) == [1, 2, 3] and spool(box) == []


def test_a_collector_that_hangs_stalls_nothing_and_loses_nothing(box, collector):
    release = threading.Event()
    collector.server.respond = lambda request: release.wait(PATIENCE) and Reply(503)
    with box.start("read; " + be_denied(*range(2000)) + "echo done") as running:
        wait_until(lambda: collector.server.requests)
        output, errors = running.communicate("\n", timeout=PATIENCE)
    assert output == "done\n" and "the collector did not answer in time" in errors
    assert len(collector.server.requests) == 1
    release.set()
    collector.server.respond = collector.respond
    run_until(box, "", lambda: 1999 in denied(collector.taken))
    assert denied(collector.taken) == list(range(2000))


def test_a_killed_box_or_courier_loses_no_denial(box, collector):
    collector.status = 503
    for number, victim in enumerate(["box-courier", "monitor"]):
        with box.start("read; " + be_denied(number) + "echo; read") as running:
            wait_until(lambda: collector.server.requests)
            if victim != "monitor":  # The first: a leak check is a child with the same name.
                os.kill(next(pid for pid, name in descendants(running.pid).items()
                             if name == victim), signal.SIGKILL)
            print(file=running.stdin)
            assert running.stdout.readline() == "\n"
            if victim == "monitor":
                running.kill()
            errors = running.communicate("\n", timeout=PATIENCE)[1]
        assert victim == "monitor" or "its courier ended unexpectedly" in errors
        collector.server.requests.clear()
    collector.status = 200
    box.output(":")
    assert denied(collector.taken) == [0, 1]


def test_a_busy_collector_is_tried_again_within_the_run(box, collector):
    collector.statuses = [503, 429]
    assert "telemetry" not in run_until(box, be_denied(1, 2), lambda: 2 in denied(collector.taken))
    assert denied(collector.taken) == [1, 2]
    assert values(collector.taken, "strands.box.control.operation")[0] == "box_started"


@pytest.mark.parametrize("wait", ["600", "Fri, 31 Dec 2100 23:59:59 GMT"])
def test_retry_after_is_heeded_even_at_the_end(box, collector, wait):
    class Throttling(Handler):
        def end_headers(self):
            self.send_header("Retry-After", wait)
            super().end_headers()

    collector.server.RequestHandlerClass = Throttling
    collector.status = 429
    assert "answered 429" in run_until(box, "", lambda: collector.server.requests)
    assert len(collector.server.requests) == 1


def test_records_wait_for_a_wrong_key_to_be_put_right(box, collector):
    collector.status = 401
    assert "answered 401 to /v1/logs; check" in box.run(be_denied(1)).stderr
    assert len(collector.server.requests) == 1
    collector.status = 200
    box.output(be_denied(2))
    assert denied(collector.taken) == [1, 2]


def test_what_is_refused_is_set_aside_and_not_sent_again(box, collector):
    collector.status = 400
    assert "with status 400; they are in" in box.run(be_denied(1)).stderr
    collector.status = 200
    box.output(be_denied(2))
    assert denied(collector.taken) == [2]
    assert denied(lines(box.dir / "private/spool/c/refused.jsonl")) == [1]


def test_a_record_that_is_too_large_takes_no_other_with_it(box, collector):
    collector.server.respond = lambda request: (
        Reply(413) if len(request.body) > 20_000 else collector.respond(request))
    script = (be_denied(*range(50)) + "/bin/true $(printf '%04000d ' {1..9});"
              + be_denied(*range(50, 100)))
    errors = run_until(box, script, lambda: 99 in denied(collector.taken))
    assert denied(collector.taken) == list(range(100))
    assert "refused 1 of the records with status 413" in errors


def test_a_partial_success_is_reported(box, collector):
    replies = [Reply(200, b'{"partialSuccess": {"rejectedLogRecords": "2"}}')]
    collector.server.respond = lambda request: replies.pop() if replies else Reply()
    assert "says that it rejected 2 of the records" in box.run(":").stderr and spool(box) == []


def test_the_way_out_is_disclosed(box, collector):
    box.save()
    told = subprocess.run([BOX, "run", "--config", box.config, "--", ":"], env=box.env, text=True,
                          stdin=subprocess.DEVNULL, capture_output=True, check=True).stderr
    assert "so does the agent's own telemetry, and no rule sees what that holds" in told


# ---- The agent's own telemetry ----

def post(kind, file, content_type="application/json", options=""):
    return (f"curl -sS -w ' %{{http_code}}\\n' -H 'Content-Type: {content_type}' {options} "
            f"--data-binary @{file} $OTEL_EXPORTER_OTLP_ENDPOINT/v1/{kind}; ")


def request_of(kind, item, scope=None, resource=()):
    resources, scopes, members = SIGNALS[kind]
    return json.dumps({resources: [{"resource": {"attributes": list(resource)},
                                    scopes: [{"scope": scope, members: [item]}]}]})


def pair(key, text):
    return {"key": key, "value": {"stringValue": text}}


def field(number, content):
    """A short protobuf field of the length-delimited type."""
    assert len(content) < 128
    return bytes([number << 3 | 2, len(content)]) + content


def test_the_receiver_is_named_in_the_environment_and_in_the_command(box):
    names = [f"OTEL_EXPORTER_OTLP_{name}" for name in ("ENDPOINT", "TRACES_ENDPOINT", "PROTOCOL")]
    box.command = ["bash", "-c", 'echo "$0"; echo x=$' + ",$".join(names),
                   "x=" + ",".join(f"${{{name}}}" for name in names)]
    assert box.output().splitlines() == 2 * [
        "x=http://127.0.0.1:1023,http://127.0.0.1:1023/v1/traces,http/protobuf"]


def test_a_box_with_no_collector_has_no_process_for_one(box):
    with box.start("echo; read") as running:
        running.stdout.readline()
        assert sorted(descendants(running.pid).values()) == [
            "bash", "box-gateway", "box-init", *["box-warden"] * (box.isolation == "landlock")]


def test_a_copy_of_a_decision_comes_out_as_the_agents_own(box):
    box.output(be_denied(1))
    original, = [line for line in lines(default_file(box)) if denied([line])]
    box.write("copy", json.dumps(original))
    assert box.output(post("logs", "copy")) == "{} 200\n"
    found = lines(default_file(box))
    copy, = items(found, source="agent")
    assert denied(found) == [1] and len(box.decisions(verdict="deny")) == 1
    assert copy["scope"]["name"] == "agent.strands-box.policy"
    assert copy["eventName"] == "agent.strands.box.policy.decision"
    assert copy["resource"] == {**items(found)[-1]["resource"], "strands.box.source": "agent",
                                "service.name": "agent.strands-box"}
    assert "file.path" in attributes(copy) and "strands" not in json.dumps(list(attributes(copy)))


def test_each_signal_and_encoding_reaches_the_targets_that_take_it(box, collector):
    declare(box, "f", "file", "~/denials.jsonl", 'include = ["deny"]')
    box.write("span", field(1, field(2, field(2, field(1, b"\1" * 16) + field(5, b"think")))))
    box.write("log", request_of("logs", {"body": {"stringValue": "é\n"}}))
    box.write("metric", request_of("metrics", {"name": "n", "sum": {"dataPoints": [{"asInt": 3}]}}))
    script = (post("traces", "span", "application/x-protobuf")
              + post("logs", "log", "application/json; charset=utf-8", "-H 'Expect: 100-continue'")
              + post("metrics", "metric", options="-H 'Transfer-Encoding: chunked'"))
    assert box.output(script) == " 200\n{} 200\n{} 200\n"
    span, log, metric = [items(collector.taken, kind, "agent")[0]
                         for kind in ("traces", "logs", "metrics")]
    assert (span["name"], span["traceId"]) == ("think", "01" * 16)
    assert log["body"] == {"stringValue": "é\n"} and metric["sum"]["dataPoints"] == [{"asInt": "3"}]
    assert {(request.path, *json.loads(request.body)) for request in collector.server.requests
            } == {(f"/v1/{kind}", names[0]) for kind, names in SIGNALS.items()}
    assert [list(line) for line in lines(box.home / "denials.jsonl")] == [
        ["resourceLogs"], ["resourceMetrics"]]


def test_a_tool_has_a_receiver_too(box):
    box.tables = '[tool.curl]\ncommand = ["curl"]\n'
    box.write("log", request_of("logs", {"severityText": "from a tool"}))
    assert box.output(post("logs", "-", options="< log")) == "{} 200\n"
    assert [item["severityText"] for item in items(lines(default_file(box)), source="agent")] == [
        "from a tool"]


def test_the_receiver_says_what_it_does_not_take(box):
    box.write("good", request_of("logs", {}))
    box.write("bad", "{")
    box.write("large", request_of("logs", {"severityText": "x" * (4 << 20)}))
    answers = box.output(
        post("logs", "bad") + post("logs", "large") + post("profiles", "good")
        + post("logs", "good", "text/plain") + post("logs", "good", options="-X PUT")
        + post("logs", "good", options="-H 'Content-Encoding: gzip'") + post("logs", "good"))
    answers = [line.rpartition(" ") for line in answers.replace("\n ", " ").splitlines()]
    assert [int(status) for _, _, status in answers] == [200, 200, 404, 415, 405, 415, 200]
    assert "not valid JSON" in json.loads(answers[0][0])["partialSuccess"]["errorMessage"]
    assert "too large" in answers[1][0] and "compression off" in answers[5][0]
    assert len(items(lines(default_file(box)), source="agent")) == 1


FLOOD = """
import http.client, pathlib
link = http.client.HTTPConnection("127.0.0.1", 1023)
body, sent = pathlib.Path("large").read_bytes(), 0
while sent < 18:
    link.request("POST", "/v1/logs", body, {"Content-Type": "application/json"})
    reply = link.getresponse()
    assert reply.status == 200
    if reply.read() == b"{}":
        try:
            open(f"closed-{sent}", "w")
        except PermissionError:
            sent += 1
"""


def test_a_flood_neither_crowds_out_a_decision_nor_rotates_it_away(box, collector):
    collector.status = 503
    declare(box, "f", "file", "~/logs/r.jsonl")
    box.write("large", request_of("logs", {"severityText": "x" * 2_000_000}))
    box.write("flood.py", FLOOD)
    errors = run_until(box, "python3 flood.py; ", (box.home / "logs/r.jsonl.agent.1").exists)
    assert "of the agent's own telemetry were refused or found no room" in errors
    assert sum(path.stat().st_size for path in box.dir.glob("private/spool/c/agent-*")) < 33 << 20
    assert sorted(path.name for path in (box.home / "logs").iterdir()) == [
        "r.jsonl", "r.jsonl.agent", "r.jsonl.agent.1"]
    assert denied(lines(box.home / "logs/r.jsonl")) == list(range(18))
    collector.status = 200
    box.output(":")
    assert denied(collector.taken[:1]) == list(range(18))


# ---- Spans ----

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def test_a_request_with_a_trace_context_is_also_a_span(box, serve, collector):
    serve(box, "api.test")
    box.policy += forbid("shut", "http:request", 'context.input.path == "/shut"')
    box.output("".join(f"curl -sS https://api.test/{path} {options};" for path, options in [
        ("open", f"-H 'traceparent: 00-{TRACE}-{CALLER}-01' -H tracestate:a=1 -H tracestate:b=2"),
        ("shut", f"-H 'traceparent: 00-{TRACE}-{CALLER}-00'"),
        ("malformed", f"-H 'traceparent: 00-{TRACE}-01'"), ("none", "")]))
    records = [record for record in items(collector.taken)
               if attributes(record).get(POLICY + "action") == "http:request"]
    spans = items(collector.taken, "traces")
    assert [record.get("traceId") for record in records] == [TRACE, TRACE, None, None]
    assert len({span["spanId"] for span in spans} - {CALLER}) == len(spans) == 2
    for span, record in zip(spans, records):
        assert all(span[name] == record[name]
                   for name in ("traceId", "spanId", "attributes", "scope", "resource"))
        assert span["startTimeUnixNano"] == span["endTimeUnixNano"] == record["timeUnixNano"]
        assert (span["name"], span["parentSpanId"], span["kind"], span["status"]) == (
            "http:request", CALLER, 1, {"code": 0})
    assert [[attributes(span).get(f"strands.box.{name}") for name in (
        "policy.verdict", "trace.parent_span_id", "trace.parent_sampled", "trace.state")]
        for span in spans] == [["permit", CALLER, True, "a=1,b=2"], ["deny", CALLER, False, None]]


@both_transports
def test_an_mcp_call_with_a_trace_context_is_also_a_span(box, serve, transport):
    shop = Clerk(box, serve, transport)
    with wire_agent(box) as agent:
        link = agent.link(shop)
        for meta in ({"traceparent": f"00-{TRACE}-{CALLER}-01"}, {"traceparent": 1}):
            assert "result" in link.request("prompts/get", name="greet", _meta=meta)
    span, = items(lines(default_file(box)), "traces")
    assert (span["name"], span["traceId"], span["parentSpanId"]) == ("mcp:call", TRACE, CALLER)
