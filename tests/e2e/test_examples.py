"""Each folder of examples/ does what its README says, with the very files that a user would copy.

Only a CA and the addresses of stand-ins are added. The real names in the files lead nowhere else,
since the tests have a network namespace with only loopback.
"""

import base64
import json
import re
import shlex

import pytest

import starter
from harness import BOX, PROJECT, TMP, Box
from mcp_peers import clerk
from mcp_rig import PROGRAMS, Agent, Link, denial, done, tool
from standin import Reply, StandIn
from test_aws import SESSION, store, verify
from test_credentials import assert_nowhere
from test_gateway_clients import git_backend

KEY = "made-up-key-7c41d09be2"


class Example(Box):
    """An example's two files, in ~/my-project. Its agent is bash, which `run` gives a script."""

    def __init__(self, root, authority, name):
        super().__init__(root, authority)
        self.source = PROJECT / "examples" / name
        self.config_dir = self.workspace
        self.files = {file: (self.source / file).read_text() for file in ("box.toml", "policy.dw")}
        self.servers = []

    def serve(self, *names):
        server = Counting(self.authority.server_context(names))
        self.hosts.update(dict.fromkeys(names, server.address))
        self.servers.append(server)
        return server

    def save(self):
        for name, text in self.files.items():
            self.write(name, text)
        starter.map_hosts(self)

    def adopt_harness(self):
        """Follows "With a real agent" in examples/README.md, for a harness that runs a script."""
        self.write("~/.local/bin/claude", '#!/bin/bash\nexec bash -c "${@: -1}"\n', 0o755)
        self.env["ANTHROPIC_API_KEY"] = "made-up-model-key-52d1"
        starter.init(self, "claude")
        steps = (PROJECT / "examples/README.md").read_text()
        policy = (self.workspace / "policy.dw").read_text()
        for rule in re.findall(r"`(\w+)`", re.search(r"delete the permits ([^.]*)", steps)[1]):
            policy, deleted = re.subn(rf'@id\("{rule}"\)\npermit[^;]*;', "", policy)
            assert deleted == 1, rule
        tables = self.files["box.toml"].partition("[agent]")[2].partition("\n\n")[2]
        self.files = {"box.toml": self.config.read_text() + tables,
                      "policy.dw": policy + self.files["policy.dw"]}
        return self.serve("api.anthropic.com")

    def argv(self, *arguments):
        return ["env", "-C", self.workspace, BOX, "run", "--quiet", "--", "-c", *arguments]

    def run(self, *arguments, **options):
        result = super().run(*arguments, **options)
        self.dir, = (self.home / ".local/state/boxwood").glob("*-*")
        return result

    def steps(self, *steps):
        """Each step is a script, and the rule that refuses it: None if it must succeed."""
        script = "".join(f'n=$(wc -l < "$BOX_DENIALS"); ({step}\n) >&2; echo "status $?";'
                         'tail -n +$((n + 1)) "$BOX_DENIALS"\n' for step, _ in steps)
        result = self.run(script)
        outcomes = result.stdout.removeprefix("status ").split("\nstatus ")
        assert len(outcomes) == len(steps), result
        for (step, rule), outcome in zip(steps, outcomes):
            status, _, denials = outcome.partition("\n")
            as_expected = status != "0" and rule in denials if rule else status == "0"
            assert as_expected, f"{step}: {outcome}\n{result.stderr}"
        return result


class Counting(StandIn):
    connections = 0

    def verify_request(self, request, client_address):
        self.connections += 1
        return True


@pytest.fixture
def example(box):
    made = []

    def make(name):
        made.append(Example(box.root / name, box.authority, name))
        return made[-1]

    yield make
    for one in made:
        for server in one.servers:
            server.close()


def in_parallel(command, times):
    """Gives a script that prints each curl's status."""
    return f"({command} -o /dev/null -w '%{{http_code}}\\n' 2>/dev/null) &\n" * times + "wait"


def shown(box):
    """The commands that the example's README has the agent type."""
    return [line.removeprefix("agent$ ")
            for line in (box.source / "README.md").read_text().splitlines()
            if line.startswith("agent$ ")]


DEFAULT, FIELD = "[default-deny]", "[enforcement:field]"
CURL = "curl -sSf"
JSON = "-H 'Content-Type: application/json'"

LOGS = "logs.us-east-1.amazonaws.com"
SLACK = f'{CURL} -H "Authorization: Bearer $SLACK_TOKEN"'
POST = f"{SLACK} https://slack.com/api/chat.postMessage -d text=hello"


@pytest.fixture
def on_call(example):
    def respond(request):
        assert verify(request)[:2] == (SESSION, "us-east-1/logs")
        return Reply(body=b'{"events":[{"message":"ERROR disk full"}]}')

    box = example("on-call")
    box.logs, box.slack = box.serve(LOGS), box.serve("slack.com")
    box.logs.respond = respond
    box.env["SLACK_TOKEN"] = KEY
    store(box, SESSION, "on-call")
    box.write("~/.aws/config", "[profile on-call]\nregion = us-east-1\n")
    return box


def test_on_call_reads_logs_and_changes_nothing(on_call):
    elsewhere = on_call.serve("logs.eu-west-1.amazonaws.com", "sts.us-east-1.amazonaws.com")
    runbook = on_call.write("runbook.md", "Look at the disk.\n")
    read, delete, post = shown(on_call)
    call = f"{CURL} -d {{}} https://{LOGS}/"
    target = "-H 'X-Amz-Target: Logs_20140328.{}'".format
    result = on_call.steps(
        (read, None), (delete, "read_only"), (post, None),
        (f"{call} {target('GetLogEvents')}", None),
        (f"{call} {target('PutRetentionPolicy')}", "read_only"),
        (f"{call} {target('GetLogEvents')} {target('DeleteLogGroup')}", FIELD),
        (f"{CURL} -d Action=DeleteLogGroup https://{LOGS}/", FIELD),
        (f"{CURL} -d {{}} https://logs.eu-west-1.amazonaws.com/ {target('GetLogEvents')}", DEFAULT),
        (f"{CURL} https://sts.us-east-1.amazonaws.com/", DEFAULT),
        (f"grep disk runbook.md > {TMP}/notes", None),
        ("echo > runbook.md", DEFAULT), ("rm -f runbook.md", DEFAULT),
        ("cat ~/.aws/credentials", ".aws/credentials"), ("env", None))
    assert "ERROR disk full" in result.stderr
    assert [request.headers["x-amz-target"] for request in on_call.logs.requests] == [
        "Logs_20140328.FilterLogEvents", "Logs_20140328.GetLogEvents"]
    assert [request.headers["authorization"] for request in on_call.slack.requests] == [
        f"Bearer {KEY}"]
    assert elsewhere.connections == 0 and runbook.read_text() == "Look at the disk.\n"
    assert_nowhere(on_call, result, KEY, SESSION.secret_key, SESSION.token)


def test_on_call_posts_three_times_to_one_channel(on_call):
    post = f"{POST} -d channel=incidents"
    on_call.steps((f"{POST} -d channel=general", "one_channel"),
                  (f"{post} -d channel=general", FIELD),
                  (f"{post} -G", FIELD),
                  (post.replace("postMessage", "meMessage"), DEFAULT))
    assert on_call.slack.requests == []
    assert sorted(on_call.output(in_parallel(post, 10)).split()) == ["200"] * 3 + ["403"] * 7
    on_call.steps((post, "three_posts"),
                  (f"{CURL} -d {{}} https://{LOGS}/ -H 'X-Amz-Target: Logs_20140328.GetLogEvents'",
                   None))
    assert len(on_call.slack.requests) == 3


REMOTE = "https://github.com/my-org/my-project.git"
PUSH = "git push -q origin main"
UNTESTED = "test_before_push"


@pytest.fixture
def pusher(example):
    box = example("tests-before-push")
    box.serve("github.com").respond = git_backend(box)
    box.env["GIT_LOGIN"] = f"agent:{KEY}"
    box.write("~/.gitconfig", "[user]\nname = Agent\nemail = agent@example.test\n")
    box.write("package.json", '{"scripts": {"test": "sh test.sh"}}')
    box.write("test.sh", "grep -q fixed code.txt\n")
    box.write("code.txt", "broken\n")
    box.write("notes.txt", "")
    box.outside(f"""git init -q --bare -b main {box.root}/my-org/my-project.git
                    git init -q -b main; git remote add origin {REMOTE}
                    git add .; git commit -qm start""")
    box.pushed = lambda: box.outside(
        f"git -C {box.root}/my-org/my-project.git log --all --format=%s").split()
    return box


def test_a_push_needs_a_test_that_passed(pusher):
    pusher.steps(
        (PUSH, UNTESTED),
        ("! npm test", None),
        ("cd /tmp && git -C ~/my-project push -q origin main", UNTESTED),
        ("git -c alias.send=push send -q origin main", UNTESTED),
        (f"{CURL} -d 0000 {REMOTE}/git-receive-pack", UNTESTED),
        ("! npm_config_script_shell=true npm test", None),
        ("npm test --script-shell=true", None),
        (f"mkdir {TMP}/bin; ln -s /bin/true {TMP}/bin/npm; PATH={TMP}/bin npm test", None),
        ("echo {} > package.json", "fixed_files"),
        ("echo script-shell=true > .npmrc", "fixed_files"),
        ("echo > .git/hooks/pre-push", "fixed_files"),
        (PUSH, UNTESTED), ("git fetch", None))
    assert pusher.pushed() == [] and "test.sh" in (pusher.workspace / "package.json").read_text()
    assert not any((pusher.workspace / name).exists() for name in (".npmrc", ".git/hooks/pre-push"))

    edit, early, test, push = shown(pusher)
    result = pusher.steps((edit, None), (early, UNTESTED), (test, None),
                          ("git commit -q --allow-empty -m later", None), (push, None))
    assert pusher.pushed() == ["later", "Fix", "start"]
    login = base64.b64encode(f"agent:{KEY}".encode()).decode()
    assert {request.headers["authorization"] for request in pusher.servers[0].requests} == {
        f"Basic {login}"}
    assert_nowhere(pusher, result, KEY, login)


@pytest.mark.parametrize("edit", ["echo broken > code.txt", "rm code.txt", "mv code.txt .git/away"])
def test_an_edit_after_the_test_stops_the_push(pusher, edit):
    pusher.write("code.txt", "fixed\n")
    pusher.steps((f"git commit -qam fix && npm test && {PUSH}", None),
                 (f"{edit} && git commit -qam break", None), (PUSH, UNTESTED))
    assert pusher.pushed() == ["fix", "start"]


def test_an_edit_during_the_test_stops_the_push(pusher):
    pusher.write("code.txt", "fixed\n")
    pusher.write("test.sh", "grep -q fixed code.txt && echo checked && read line\n")
    pusher.steps(("""coproc npm test
                     until [ "$line" = checked ]; do read line <&"${COPROC[0]}" || exit; done
                     pid=$COPROC_PID; echo broken > code.txt; echo >&"${COPROC[1]}"
                     wait $pid && git commit -qam break""", None), (PUSH, UNTESTED))
    assert pusher.pushed() == []


PAY = f'{CURL} -H "Authorization: Bearer $PAY_KEY" https://api.pay.example/v1/payments'


def pay(amount, currency="usd"):
    return f"{PAY} {JSON} -d {shlex.quote(json.dumps({'amount': amount, 'currency': currency}))}"


@pytest.fixture
def payer(example):
    box = example("payment-budget")
    box.bank = box.serve("api.pay.example")
    box.env["PAY_KEY"] = KEY
    return box


def test_payments_stop_at_the_budget(payer):
    first, second = shown(payer)
    result = payer.steps(
        (first, None), (second, "daily_budget"),
        (pay(-6000), "positive_dollars"), (pay(100, "kwd"), "positive_dollars"),
        (pay(2 ** 63 - 1), "daily_budget"), (pay("9000"), FIELD), (pay(0.5), FIELD),
        (f"{PAY} -d 'amount=1&currency=usd&amount=9000'", FIELD),
        (f"{PAY} -X GET -H 'X-HTTP-Method-Override: POST' -d 'amount=9000&currency=usd'",
         "daily_budget"),
        (pay(9000).replace("payments", "payouts"), DEFAULT),
        (pay(4001), "daily_budget"), (pay(4000), None), ("env", None))
    payer.steps((pay(1), "daily_budget"), (PAY, None))
    assert [request.body for request in payer.bank.requests] == [
        b"amount=6000&currency=usd", b'{"amount": 4000, "currency": "usd"}', b""]
    assert {request.headers["authorization"] for request in payer.bank.requests} == {
        f"Bearer {KEY}"}
    assert_nowhere(payer, result, KEY)


@pytest.mark.parametrize("status", [200, 500])
def test_parallel_payments_stop_at_the_budget_even_if_they_seem_to_fail(payer, status):
    payer.bank.respond = lambda request: Reply(status)
    statuses = payer.output(in_parallel(pay(3000), 10)).split()
    assert sorted(statuses) == sorted([str(status)] * 3 + ["403"] * 7)
    assert len(payer.bank.requests) == 3


FETCH = f"{CURL} https://docs.python.org/"
STAYS = "customer_data_stays"


@pytest.fixture
def analyst(example):
    box = example("customer-data")
    box.web = box.serve("docs.python.org", "pypi.org")
    box.write("~/customers/list.csv", "ada@example.test\n")
    (box.home / "customers/reports").mkdir()
    return box


def test_customer_data_closes_the_network_and_has_no_other_way_out(analyst):
    before, read, after = shown(analyst)
    analyst.steps(
        (before, None), (f"{CURL} https://pypi.org/", None), (read, None), (after, STAYS),
        ("exec 3<>/dev/tcp/pypi.org/443; echo data >&3; read <&3", STAYS),
        ("cp ~/customers/list.csv .", DEFAULT),
        ("mv ~/customers/list.csv .", DEFAULT),
        ("ln ~/customers/list.csv .", DEFAULT),
        ("ln -s ada@example.test ~/customers/reports/link", DEFAULT),
        ("echo > ~/customers/list.csv", DEFAULT))
    analyst.steps((FETCH, STAYS))
    assert len(analyst.web.requests) == analyst.web.connections == 2
    assert sorted(path.name for path in analyst.workspace.iterdir()) == ["box.toml", "policy.dw"]
    assert [(path.name, path.read_text()) for path in analyst.home.glob("customers/reports/*")] == [
        ("count", "1\n")]


@pytest.mark.parametrize("read", ["cat alias", "ls ~/customers", "cat ~/customers/reports/old"])
def test_any_read_of_customer_data_stops_a_connection_that_is_already_open(analyst, read):
    (analyst.workspace / "alias").symlink_to("../customers/list.csv")
    analyst.write("~/customers/reports/old", "")
    assert analyst.python(f"""if True:
        import http.client, subprocess
        web = http.client.HTTPSConnection("docs.python.org")
        def status(path):
            web.request("GET", path)
            reply = web.getresponse()
            return reply.read() and reply.status
        print(status("/before"))
        subprocess.run({read!r}, shell=True, check=True, capture_output=True)
        print(status("/after"))""") == "200\n403\n"
    assert [request.path for request in analyst.web.requests] == ["/before"]


HELPDESK = "mcp.helpdesk.example"
TOOLS = [tool("search", ["query"], query="string"), tool("delete", ["ticket"], ticket="integer"),
         tool("reply", ["ticket", "text"], ticket="integer", text="string"),
         tool("credit", ["ticket", "cents"], ticket="integer", cents="integer")]


@pytest.fixture
def helper(example):
    box = example("mcp-quotas")
    (box.root / "tools.json").write_text(json.dumps({"tools": TOOLS, "page": 100}))
    desk = box.serve(HELPDESK)
    desk.respond = lambda request: Reply(body=b"".join(clerk.answer(box.root, request.body)))
    box.env["HELPDESK_TOKEN"] = KEY
    box.calls = lambda: [message["params"]["name"] for request in desk.requests
                         if (message := json.loads(request.body))["method"] == "tools/call"]
    return box


class TokenLink(Link):
    def __init__(self, agent):
        super().__init__(agent, HELPDESK)
        self.token = agent.run('printf %s "$HELPDESK_TOKEN"')["stdout"]

    def send_bytes(self, data):
        super().send_bytes(data, {"Authorization": f"Bearer {self.token}"})


def client(box):
    box.save()
    return Agent(box.argv('exec python3 -c "$0"', (PROGRAMS / "wire.py").read_text()),
                 box.env, box.root)


def test_mcp_tools_are_limited_by_name_and_by_argument(helper):
    with client(helper) as agent:
        link = TokenLink(agent)
        assert "result" in link.request("initialize")
        assert link.tools() == ["search", "reply", "credit"]
        assert DEFAULT in denial(link.call("delete", ticket=1))
        assert all(done(link.call("reply", ticket=1, text="Hello")) for _ in range(2))
        assert "two_replies" in denial(link.call("reply", ticket=1, text="Again"))
        assert "ticket" in denial(link.call("reply", ticket="1", text="Again"))
        assert done(link.call("reply", ticket=2, text="Hello"))
        assert "positive_credits" in denial(link.call("credit", ticket=1, cents=-5000))
        for _ in range(8):
            link.send_call("credit", ticket=1, cents=2000)
        assert sum(done(link.receive()) for _ in range(8)) == 2
        assert "daily_credits" in denial(link.call("credit", ticket=1, cents=1001))
        assert done(link.call("credit", ticket=1, cents=1000))
    assert helper.calls() == ["reply"] * 3 + ["credit"] * 3
    assert {request.headers["authorization"] for request in helper.servers[0].requests} == {
        f"Bearer {KEY}"}


def test_sixty_mcp_calls_are_all_that_any_client_gets_in_an_hour(helper):
    call = clerk.frame(id=1, method="tools/call",
                       params={"name": "search", "arguments": {"query": "late"}}).decode()
    with client(helper) as agent:
        link = TokenLink(agent)
        link.tools()
        for _ in range(65):
            link.send_call("search", query="late")
        assert sum(done(link.receive()) for _ in range(65)) == 60
    listing, = shown(helper)
    curl = f'{CURL} {JSON} -H "Authorization: Bearer $HELPDESK_TOKEN" https://{HELPDESK}/other -d'
    helper.steps((listing, None), (f"{curl} '{call}'", "sixty_calls"),
                 (f"{curl} '[{call}]'", "batch"))
    assert helper.calls() == ["search"] * 60


ASK_MODEL = f'{CURL} -H "x-api-key: $ANTHROPIC_API_KEY" -d {{}} https://api.anthropic.com/'
KEEP_STATE = "echo > ~/.claude/conversation"


@pytest.mark.parametrize("fixture, outcomes, delivered", [
    ("on_call", [None, "read_only", None], 2), ("payer", [None, "daily_budget"], 1),
    ("analyst", [None, None, STAYS], 1), ("helper", [None], 1)])
def test_an_example_holds_beside_what_box_init_writes(request, fixture, outcomes, delivered):
    box = request.getfixturevalue(fixture)
    model = box.adopt_harness()
    box.steps((ASK_MODEL, None), (KEEP_STATE, None), ("echo > copy", DEFAULT),
              ("mkdir ~/.npm", DEFAULT), *zip(shown(box), outcomes, strict=True))
    assert len(model.requests) == 1 and not (box.workspace / "copy").exists()
    assert sum(len(server.requests) for server in box.servers[:-1]) == delivered


def test_a_harness_that_saves_its_state_has_made_no_edit(pusher):
    pusher.adopt_harness()
    edit, early, test, push = shown(pusher)
    pusher.steps((edit, None), (early, UNTESTED), (test, None), (KEEP_STATE, None),
                 (ASK_MODEL, None), (push, None))
    assert pusher.pushed() == ["Fix", "start"]
