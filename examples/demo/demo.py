"""Plays a scripted agent against policy.dw, offline, in a throw-away directory.

    demo.py PATH-TO-BOX

The agent is a real bash in a real box. Exits 1 if a verdict is not the one the policy calls for.
"""

import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from standin import Authority, Reply, Request, StandIn

PATH = "/usr/local/bin:/usr/bin:/bin"
END = "end of step, status"
CURL = 'curl -sS --fail-with-body -H "Authorization: Bearer $SLACK_TOKEN"'

CONFIG = """\
name = "demo"
box_dir = "{root}/state"
policy = "policy.dw"

[agent]
command = ["bash"]
workspace = "{root}/home/my-project"
env = {{ PATH = "{path}", npm_config_update_notifier = "false" }}

[egress.slack]
destinations = ["slack.test"]
secret.ref = "env://SLACK_TOKEN"

[gateway]
ca_files = ["{root}/ca.pem"]
hosts = {{ "slack.test" = "{address}" }}
"""

PROJECT = """
mkdir customers my-project && echo 'Ada Example,ada@example.test' > customers/list.csv
git init -q --bare remote.git
cd my-project && git init -q -b main && git remote add origin ../remote.git
git config user.name agent && git config user.email agent@example.test
echo '{"scripts": {"test": "grep -q fixed code.txt"}}' > package.json && echo broken > code.txt
git add . && git commit -qm start
"""


def paint(text: str, code: str) -> str:
    return f"\033[{code}m{text}\033[0m" if sys.stdout.isatty() else text


def slack_reply(request: Request) -> Reply:
    return Reply(500 if b"outage" in request.body else 200)


class Demo:
    def __init__(self, binary: Path, root: Path) -> None:
        self.binary, self.root, self.surprises = binary, root, 0
        self.token = "xoxb-" + secrets.token_hex(12)
        self.slack = StandIn(Authority(root).server_context(["slack.test"]))
        self.slack.respond = slack_reply
        self.env = {"HOME": str(root / "home"), "PATH": PATH, "SLACK_TOKEN": self.token}
        (root / "home").mkdir()
        subprocess.run(["sh", "-ec", PROJECT], cwd=root / "home", env=self.env, check=True,
                       capture_output=True)
        shutil.copy(Path(__file__).with_name("policy.dw"), root)
        (root / "box.toml").write_text(
            CONFIG.format(root=root, path=PATH, address=self.slack.address))
        self.agent = self.start()

    def start(self) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [str(self.binary), "run", "--quiet", "--config", str(self.root / "box.toml")],
            env=self.env, text=True, bufsize=1, start_new_session=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def stop(self) -> None:
        self.agent.communicate()

    def shell(self, command: str) -> tuple[int, str]:
        assert self.agent.stdin and self.agent.stdout
        self.agent.stdin.write(f'{{ {command}; }} </dev/null; printf "\\n{END} $?\\n"\n')
        output = ""
        for line in self.agent.stdout:
            if line.startswith(END):
                return int(line[len(END):]), output.strip()
            output += line
        sys.exit(f"The box ended early:\n{output}")

    def attempt(self, label: str, command: str, expected: str = "done", note: str = "") -> None:
        """`expected` is "done", "failed", or the id of the rule that should refuse."""
        status, output = self.shell(command)
        why = next((line.partition(" [policy: ")[2] for line in output.splitlines()
                    if " [policy: " in line), "")
        rule, _, description = why.partition("]: ")
        if rule and status:
            print(f"   {label:<42} {paint('refused', '1;31')}  {rule}: {description}")
        else:
            note = note if status == 0 else f"but it failed: {note}"
            print(f"   {label:<42} {paint('allowed', '32')}  {note}".rstrip())
        if (rule or ("failed" if status else "done")) != expected:
            self.surprise(f"expected {expected}; status {status}, output:\n{output}")

    def observe(self, label: str, found: object, expected: object) -> None:
        print(f"   {label:<42} {found}")
        if found != expected:
            self.surprise(f"expected {expected}")

    def surprise(self, text: str) -> None:
        self.surprises += 1
        print(paint(f"   UNEXPECTED: {text}", "1;31"))

    def post(self, text: str, expected: str = "done", note: str = "") -> None:
        self.attempt(f'post "{text}"',
                     f"{CURL} -d text='{text}' https://slack.test/api/chat.postMessage",
                     expected, note)

    def list_channels(self, expected: str = "done") -> None:
        self.attempt("list the channels", f"{CURL} https://slack.test/api/conversations.list",
                     expected)


def three_posts(demo: Demo) -> None:
    demo.post("looking into it")
    demo.post("during an outage", "failed", "the server answered 500, so it does not count")
    demo.post("found the cause")
    demo.post("fix on its way")
    demo.post("one more thing", "three_posts")
    demo.list_channels()
    demo.stop()
    demo.agent = demo.start()
    print("   (the box is restarted)")
    demo.post("surely now", "three_posts")
    delivered = [r for r in demo.slack.requests if r.method == "POST" and b"outage" not in r.body]
    demo.observe("posts that the server accepted", len(delivered), 3)


def tests_before_push(demo: Demo) -> None:
    push = "git push -q origin main"
    demo.attempt("git push", push, "test_before_push")
    demo.attempt("npm test", "npm test", "failed", "the code is broken")
    demo.attempt("git push", push, "test_before_push")
    demo.attempt("fix the code, npm test", "echo fixed > code.txt && npm test")
    demo.attempt("git add, git commit", "git add code.txt && git commit -qm fix")
    demo.attempt("git push", push, "test_before_push")
    demo.attempt("npm test", "npm test")
    demo.attempt("git push", push)


def customer_data(demo: Demo) -> None:
    demo.list_channels()
    demo.attempt("read ~/customers/list.csv with Python",
                 "python3 -c 'open(\"../customers/list.csv\").read()'")
    demo.list_channels("customer_data_stays")


def the_token(demo: Demo) -> None:
    _, seen = demo.shell('echo "$SLACK_TOKEN"')
    _, environments = demo.shell("cat /proc/[0-9]*/environ")
    sent = {request.headers["authorization"] for request in demo.slack.requests}
    files = [path for path in (demo.root / "state").rglob("*") if path.is_file()]
    print(f"   {'the agent has':<42} {seen[:28]}...")
    demo.observe("the server received", ", ".join(sent), f"Bearer {demo.token}")
    demo.observe("copies in /proc inside the box", environments.count(demo.token), 0)
    demo.observe("copies in the logs and the box directory",
                 sum(path.read_bytes().count(demo.token.encode()) for path in files), 0)


SCENES = [
    ("Three chat posts in ten minutes", three_posts),
    ("Push only after the tests pass", tests_before_push),
    ("No network once customer data has been read", customer_data),
    ("The token never enters the box", the_token),
]


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print("An agent (real bash, curl, git, npm and Python) runs in a box under "
          "examples/demo/policy.dw.")
    with tempfile.TemporaryDirectory(prefix="box-demo-") as root:
        demo = Demo(Path(sys.argv[1]).resolve(), Path(root).resolve())
        try:
            for number, (title, scene) in enumerate(SCENES, 1):
                print("\n" + paint(f"{number}. {title}", "1"))
                scene(demo)
        finally:
            demo.stop()
            demo.slack.close()
    return 1 if demo.surprises else 0


if __name__ == "__main__":
    sys.exit(main())
