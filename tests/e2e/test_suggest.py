"""`box policy suggest`."""

import os

import pytest

from harness import PERMIT_LAUNCHES, forbid, permit
from mcp_rig import Clerk, wire_agent
from review import command, objects, output
from standin import Reply


def adopt(box, warns=False):
    """Appends the suggestion. Any permit beside one that looks at history draws a warning."""
    text = output(box, "policy", "suggest")
    box.policy += text
    box.save()
    assert ("no errors or warnings" in output(box, "policy", "validate")) != warns, box.policy
    return text


def readable(box, *paths):
    script = 'for f; do if { true < "$f"; } 2>/dev/null; then echo 1; else echo 0; fi; done'
    return [bool(int(line)) for line in box.output(script, "-", *paths).split()]


MAKEFILE = """
app: build/main.o
\tgcc -o $@ $<
\t./app > result
build/main.o: src/main.c build/answer.h
\tgcc -Ibuild -c -o $@ $<
build/answer.h:
\tmkdir -p build
\tcurl -fsS https://deps.test/answer.h -o build/new
\tmv build/new $@
"""


@pytest.mark.parametrize("agent, words", [
    (["bash", "-c"], ["make"]), (["make"], []),
    (["bash", "-c"],
     ["curl -f https://deps.test/answer.h -o build/answer.h --create-dirs && make"]),
], ids=["shell", "make", "fetch_first"])
def test_a_build_passes_within_three_rounds_and_an_unseen_host_stays_refused(box, serve, agent,
                                                                             words):
    deps, unseen = serve(box, "deps.test"), serve(box, "unseen.test")
    deps.respond = lambda request: Reply(200, b"#define ANSWER 42\n")
    box.write("Makefile", MAKEFILE if words else MAKEFILE.replace("./app > ", "echo 42 > "))
    box.write("src/main.c", '#include <stdio.h>\n#include "answer.h"\n'
                            'int main(void) { printf("%d\\n", ANSWER); }\n')
    secrets = [box.write(name, "") for name in (".env", "src/tls.key", "src/.npmrc", "~/notes")]
    box.policy, box.command = "", agent
    rounds = 0
    while box.run(*words).returncode:
        rounds += 1
        assert rounds <= 3, box.policy
        adopt(box)
    assert rounds and (box.workspace / "result").read_text() == "42\n"
    assert box.outside("./app") == "42\n" and output(box, "policy", "suggest") == ""

    box.command = ["bash", "-c"]
    assert readable(box, "Makefile", *secrets) == [True, False, False, False, False]
    box.policy += permit("shell:exec")
    assert box.run("curl -f https://deps.test/").returncode == 0
    for refused in ("https://unseen.test/", "-d x https://deps.test/", "https://deps.test:8443/"):
        assert box.run(f"curl -f {refused}").returncode != 0
    assert not unseen.requests and {request.method for request in deps.requests} == {"GET"}


def test_a_file_stands_for_its_directory_in_the_workspace_and_for_itself_outside(box):
    box.policy = "// No line end"
    asked = [box.write(name, "") for name in ("top", "src/a", "~/docs/a", "~/a", ".hidden")]
    near = [box.write(name, "") for name in ("top2", "src/deep/b")]
    far = [box.write(name, "") for name in ("lib/c", "src/.b", "~/docs/b", "~/b", ".other")]
    assert not any(readable(box, *asked))
    adopt(box)
    assert readable(box, *asked, *near, *far) == [True] * 7 + [False] * 5
    assert box.run("echo > src/a").returncode == 1
    adopt(box)
    assert all(readable(box, *far)) and box.policy.count("def cedar") == 1


def test_a_cache_is_opened_whole_and_the_home_never_is(box):
    box.policy = ""
    files = [box.write(f"~/{name}", "") for name in (
        ".cache/x/1/a", ".cache/x/2/b", ".cache/x/token", ".cache/y/a", "b")]
    box.run("cd; true < .cache/x/1/a; echo * .cache/*; make")
    adopt(box)
    assert readable(box, *files) == [True, True, False, False, False]


def test_a_git_directory_is_opened_without_its_config_and_hooks(box):
    box.policy = ""
    box.outside("git init -q")
    box.run("echo > .git/index.lock; cd .git/hooks && make")
    adopt(box)
    box.output("echo > .git/refs/x")
    for file in ("config", "hooks/pre-commit"):
        assert box.run(f"echo evil >> .git/{file}").returncode == 1


def test_secrets_forbids_and_conditions_are_left_out(box):
    box.policy = forbid("no_drafts", "fs:read", 'context.input.path like "*/draft"') + permit(
        "fs:read", when='context.input.path like "*/later" && temporal { formerly within 1h '
                        'Box::Action::"fs:delete"::response{} }')
    box.tables += (f'[egress.k]\ndestinations = ["a.test"]\n'
                   f'secret.ref = "file://{box.write("~/plain", "made-up-55aa71c0de")}"\n')
    files = [box.write(name, "") for name in (
        ".env", "a/.env.local", "b/id_ed25519", "c/TLS.PEM", "d/.aws/config", "~/.ssh/config",
        "draft", "later", "since")] + [box.home / "plain"]
    assert not any(readable(box, *files))
    box.policy += forbid("new", "fs:read", 'context.input.path like "*/since"')
    box.save()
    parts = objects(box, "policy", "suggest")
    assert [part["kind"] for part in parts] == ["left_out"] * 3
    text = adopt(box)
    assert text == "".join("\n" + part["text"] for part in parts)
    assert all(line.startswith("//") for line in text.splitlines() if line)
    assert "my-project/.env, and 4 more" in text and "/since" in text and "/later" in text


UNLOCKED = ' && temporal { formerly within 1h Box::Action::"fs:delete"::response{} }'


def test_a_rule_for_a_program_lifts_no_condition_on_its_other_uses(box):
    box.policy = permit("fs:read", "fs:write") + permit("shell:spawn", when="""
        context.input.program == "git" && context.input has arg1 && context.input.arg1 == "init"
        """ + UNLOCKED)
    box.run("git --version; ls; make --version")
    adopt(box, warns=True)
    box.output("git --version && ls -l && make -v")
    assert box.run("git init").returncode == 126 and not (box.workspace / ".git").exists()


def test_a_rule_for_a_directory_lifts_no_condition_on_what_is_in_it(box):
    box.policy = (permit("fs:read", when='context.input.path like "~/my-project/a/b/*"' + UNLOCKED)
                  + permit("fs:read", when='context.input.path == "~/my-project/c/x"' + UNLOCKED))
    asked = [box.write(name, "") for name in ("a/1", "c/1", "d/1")]
    near = box.write("d/2", "")
    locked = [box.write(name, "") for name in ("a/b/x", "c/x")]
    assert not any(readable(box, *asked))
    box.run("make")
    adopt(box, warns=True)
    assert readable(box, *asked, near, *locked) == [True] * 4 + [False] * 2


def test_a_rule_for_a_request_lifts_no_cap_and_no_condition(box, serve):
    server = serve(box, "api.test")
    box.policy = PERMIT_LAUNCHES + permit("net:connect") + permit("http:request", when="""
        context.input.method == "POST" && context.input.path == "/notes" &&
        context.input.body_bytes < 3""")
    box.policy += permit("http:request", when='context.input.path == "/later"' + UNLOCKED)
    script = "curl https://api.test/{1..9} https://api.test/later; curl https://api.test/notes -d "
    box.run(script + "large")
    assert "Left out" in adopt(box, warns=True)
    box.run(script + "large; curl https://api.test/notes -d a")
    assert [request.path for request in server.requests] == [*(f"/{n}" for n in range(1, 10)),
                                                             "/notes"]
    assert server.requests[-1].body == b"a"


def test_a_rule_for_a_host_adds_no_requests_where_a_permit_has_chosen_them(box, serve):
    server = serve(box, "api.test")
    box.policy = PERMIT_LAUNCHES + permit(
        "http:request", when='context.input.host like "*.test" && context.input.path == "/open"')
    box.run("curl https://api.test/open")
    adopt(box)
    box.run("curl https://api.test/{open,admin}")
    assert [request.path for request in server.requests] == ["/open"]


def test_a_hostile_name_neither_widens_a_rule_nor_adds_one(box):
    box.policy = ""
    injection = '" || true }; permit (principal, action, resource); '
    names = ["*/a", "x\\/a", f"{injection}/a", "~/*", f"~/\n{injection}\r\x1b\u202e"]
    asked = [box.write(name, "") for name in names]
    odd = [box.write(name, "") for name in (os.fsdecode(b"~/\xff"), f"~/\n{injection}.key")]
    others = [box.write(name, "") for name in ("y/a", "xy/a", "~/b")]
    assert not any(readable(box, *asked, *odd))
    assert adopt(box).replace("\n", "").isprintable()
    assert readable(box, *asked, *odd, *others) == [True] * 5 + [False] * 5


def test_a_request_is_allowed_by_method_and_path(box, serve):
    server = serve(box, "api.test")
    box.policy = PERMIT_LAUNCHES + permit("net:connect")
    assert box.run("curl -fd x https://api.test/notes").returncode != 0
    adopt(box)
    box.run("curl -d x https://api.test/{notes,admin}; curl -X DELETE https://api.test/notes")
    assert [(request.method, request.path) for request in server.requests] == [("POST", "/notes")]


def test_an_mcp_call_is_allowed_by_its_tool(box, serve):
    shop = Clerk(box, serve, "http")
    box.policy = permit("net:connect", "http:request") + permit(
        "mcp:call", when='context.input.method != "tools/call"')
    with wire_agent(box) as agent:
        assert "error" in agent.link(shop).call("note", text="a")
    adopt(box)
    with wire_agent(box) as agent:
        link = agent.link(shop)
        assert "result" in link.call("note", text="b") and "error" in link.call("wipe")
    assert shop.calls() == [("note", {"text": "b"})]


def test_a_flood_of_refusals_gives_a_bounded_answer(box):
    box.policy = ""
    box.run("exec 2>/dev/null; for i in {1..150}; do echo > ~/f$i; done")
    text = adopt(box)
    assert text.count('"~/f') == 100 and "too many" in text
    assert "too many" not in adopt(box)


def test_with_nothing_to_suggest_nothing_is_appended(box):
    box.save()
    result = command(box, "policy", "suggest")
    assert (result.returncode, result.stdout) == (0, "") and "not run yet" in result.stderr
    box.policy = "permit ("
    box.save()
    result = command(box, "policy", "suggest")
    assert (result.returncode, result.stdout) == (2, "") and "policy.dw:1" in result.stderr
