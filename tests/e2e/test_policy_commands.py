"""`box policy validate` and `box policy replay`, and what `box run` makes of the same files."""

import json
import re
import subprocess

import pytest

from harness import BOX, PATIENCE, PERMIT_ALL, forbid

CLEAN = "OK: validation passed with no errors or warnings.\n"

SCHEMA = """namespace Shop {
\tentity Group;
\tentity User in [Group] { limit?: Long };
\tentity Till;
\taction Pay appliesTo {
\t\tprincipal: User, resource: Till, context: { input: { amount: Long, note?: String } }
\t};
}
"""
PAY = 'Shop::Action::"Pay"'
TWO_A_MINUTE = (f"{PERMIT_ALL}forbid (principal, action == {PAY}, resource)\n"
                f"when temporal {{ count_within(1m, {PAY}::request{{}}) > 2 }};\n")
VALIDATE = ["validate", "p.dw", "--policy-schema", "s.cedarschema"]
REPLAY = ["replay", *VALIDATE[1:], "--trace", "t.log"]


def event(time, user="ann", kind="request", fields="amount: 1", entities=""):
    who = f'Shop::User::"{user}"'
    return (f'@{time} scope(principal: {who}, resource: Shop::Till::"t") {entities} '
            f"request_context(input: {{{fields}}}) "
            f"{PAY}::{kind}(input: {{{fields}}}, callerPrincipal: {who})\n")


def policy(box, *words, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.run([BOX, "policy", *words], env=box.env, cwd=box.workspace, text=True,
                          stderr=subprocess.PIPE, timeout=PATIENCE, **options)


def verdicts(result):
    assert (result.returncode, result.stderr) == (0, "")
    return " ".join(re.findall(r"^@.*\): (ALLOW|DENY)", result.stdout, re.M))


@pytest.fixture
def shop(box):
    box.write("s.cedarschema", SCHEMA)
    box.write("p.dw", TWO_A_MINUTE)
    box.write("t.log", event(0) + event(1, kind="response") + event(10) + event(10, "bob")
              + event(60) + event(71))
    return box


def test_findings_and_a_summary_go_to_standard_output(shop):
    assert policy(shop, *VALIDATE).stdout == CLEAN
    shop.write("p.dw", "permit () when { false };\npermit () when { context.input.amout > 1 };\n")
    result = policy(shop, *VALIDATE)
    assert (result.returncode, result.stderr) == (2, "")
    assert re.fullmatch(r"error: p.dw:2:32: .*did you mean `amount`\?\n.*\n.* \^~~~~\n"
                        r"warning: p.dw:1:1: .*\n.*\n.*\n"
                        r"FAILED: 1 error\(s\), 1 warning\(s\).\n", result.stdout)
    result = policy(shop, "validate", "-", *VALIDATE[2:], input="permit () when { false };")
    assert result.returncode == 0
    assert result.stdout.endswith("\nOK: validation passed (1 warning(s)).\n")


@pytest.mark.parametrize("flags", [["--json"], ["--format", "json"], ["--format=json"]])
def test_findings_as_json(shop, flags):
    assert json.loads(policy(shop, *VALIDATE, *flags).stdout) == dict(
        passed=True, passed_without_warnings=True, errors=[], warnings=[])
    shop.write("p.dw", "\npermit () when { context.input.amout > 1 };")
    result = policy(shop, *VALIDATE, *flags)
    report = json.loads(result.stdout)
    error, = report["errors"]
    assert result.returncode == 2 and not report["passed"] and "amout" in error.pop("message")
    assert error == dict(severity="error", spanned=True, labels=[dict(start=32, len=5)],
                         file="p.dw", line=2, column=32)


@pytest.mark.parametrize("words", [VALIDATE, VALIDATE[:2], REPLAY])
def test_a_fatal_error_goes_to_standard_error_unless_json_is_wanted(shop, words):
    shop.write("p.dw", "permit () when {};\nforbid () when { 1 + };\n")
    result = policy(shop, *words)
    assert (result.returncode, result.stdout) == (2, "")
    assert re.findall(r"^box: error: p.dw:(\d):", result.stderr, re.M) == ["1", "2"]
    result = policy(shop, *words, "--json")
    fatal = json.loads(result.stdout)
    assert (result.returncode, fatal["line"], fatal["related"][0]["line"]) == (2, 1, 2)


@pytest.mark.parametrize("name", ["p.dw", "s.cedarschema", "t.log"])
def test_a_file_that_cannot_be_read_exits_1(shop, name):
    (shop.workspace / name).unlink()
    result = policy(shop, *REPLAY)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"{name}: No such file or directory" in result.stderr


@pytest.mark.parametrize("words", [VALIDATE, REPLAY])
def test_output_that_cannot_be_written_exits_1(shop, words):
    with open("/dev/full", "w") as full:
        result = policy(shop, *words, stdout=full)
    assert result.returncode == 1 and "standard output" in result.stderr


@pytest.mark.parametrize("words, advice", [
    ([], "`validate`, `replay`, `suggest` or `generate-schema`"),
    (["valdate"], "did you mean `validate`"),
    (["validate"], "needs a policy file"), (["validate", "a", "b"], "one policy file"),
    (["validate", "a", "--macros", "m"], "need --policy-schema"),
    (["validate", "a", "--policy-shema", "s"], "did you mean `--policy-schema`"),
    (["validate", "a", "--policy-schema"], "needs a value"),
    (["validate", "a", "--policy-schema", "--json"], "needs a value"),
    (["validate", "a", "--json=1"], "takes no value"),
    (["validate", "a", "--format", "xml"], "`human` or `json`"),
    (["validate", "-", "--policy-schema", "-"], "only one file"),
    ([*VALIDATE, "--trace", "t.log"], "unknown option `--trace`"),
    ([*VALIDATE, "--providers", "p.json"], "--providers is not supported"),
    ([*REPLAY, "--trace=t.log"], "twice"), (REPLAY[:4], "--trace FILE"),
    ([*REPLAY, "--config", "box.toml"], "leave out either"),
    (["replay", "--config", "box.toml"], "needs a policy file"),
])
def test_bad_usage_exits_2(shop, words, advice):
    result = policy(shop, *words)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("box: error: ") and advice in result.stderr


def test_replay_numbers_the_decisions_and_names_their_rules(shop):
    assert policy(shop, *REPLAY).stdout == (
        "@0 (time point 0): ALLOW  [rules: 0]\n@10 (time point 1): ALLOW  [rules: 0]\n"
        "@10 (time point 2): ALLOW  [rules: 0]\n@60 (time point 3): DENY  [rules: 1]\n"
        "@71 (time point 4): ALLOW  [rules: 0]\n")
    report = json.loads(policy(shop, *REPLAY, "--json").stdout)
    assert len(report["verdicts"]) == 5 and report["verdicts"][3] == dict(
        index=3, timestamp=60, verdict="deny", determining_rules=[1], errors=[])
    assert json.loads(policy(shop, *REPLAY[:-1], "-", "--json").stdout) == dict(verdicts=[])


def test_replay_skips_a_rule_that_fails_and_says_so(shop):
    shop.write("p.dw", 2 * PERMIT_ALL + 'forbid () when { context.input.note == "x" };')
    assert policy(shop, *VALIDATE).returncode == 2
    trace = event(0) + event(1, fields='note: "x"') + f"@2 {PAY}::request()"
    result = policy(shop, *REPLAY[:-1], "-", input=trace)
    assert re.fullmatch(r"@0 .* ALLOW  \[rules: 0, 1]\n    error: .*policy_2.*note.*\n"
                        r"@1 .* DENY  \[rules: 2]\n@2 .* DENY\n    error: .*principal.*\n",
                        result.stdout)


def test_replay_takes_entities_an_event_schema_and_macros(shop):
    shop.write("e.dwschema", "decision event <A>::request { ...inputs(A) }")
    shop.write("m.dw", 'def cedar staff(?who) { ?who in Shop::Group::"staff" };')
    assert verdicts(policy(shop, *REPLAY, "--event-schema", "e.dwschema")) == (
        "ALLOW ALLOW DENY DENY ALLOW")
    shop.write("p.dw", "permit () when { staff(principal) && principal.limit > 5 };")
    shop.write("t.log", "".join(
        event(0, entities=f'entities(Shop::User::"ann": {{limit: {limit}}} in [{group}])')
        for limit, group in [(9, 'Shop::Group::"staff"'), (1, 'Shop::Group::"staff"'), (9, "")]))
    assert verdicts(policy(shop, *REPLAY, "--macros", "m.dw")) == "ALLOW DENY DENY"


def test_an_event_with_a_later_time_is_outside_every_window(shop):
    shop.write("t.log", event(0) + event(1) + event(500) + event(500) + event(2) + event(0))
    assert verdicts(policy(shop, *REPLAY)) == "ALLOW ALLOW ALLOW ALLOW DENY ALLOW"


def test_one_bad_line_rejects_a_long_trace_before_any_verdict(shop):
    trace = "".join(event(100 * n) for n in range(3000))
    shop.write("t.log", trace)
    assert len(json.loads(policy(shop, *REPLAY, "--json").stdout)["verdicts"]) == 3000
    shop.write("t.log", trace + "@soon")
    result = policy(shop, *REPLAY)
    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(r"box: error: t.log:3001:2: .*\n 3001 \| @soon\n +\|  \^~~~\n",
                        result.stderr)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_hostile_text_stays_inert(shop, flags):
    name = "\x1b[2J\udcff.dw"
    shop.write(name, 'permit () when { context["\x1b[2J\u202e\\"\x9b"] };')
    shop.write("t.log", event(0, entities='entities(X::"\\u{1b}[2J\\u{202e}\\n": {})') + event(0))
    for words in (["validate", name], ["replay", name, *REPLAY[2:]], ["validate", name + "x"]):
        result = policy(shop, *words, *flags)
        said = result.stdout + result.stderr
        assert "[2J" in said and said.replace("\n", "").isprintable()
        if flags and result.returncode != 1:
            assert json.loads(result.stdout)


@pytest.mark.parametrize("test, refused", [
    ('context.input.path like "{home}/a/*"', True), ('context.input.path == "~/a/"', True),
    ('context.input.path like "*{home}/a"', False),
])
def test_validate_says_what_run_says(box, test, refused):
    (box.root / "link").symlink_to(box.home)
    box.env["HOME"] = f"{box.root}/link/"
    box.policy += forbid("a", "fs:read", test.format(home=box.home))
    run = box.run("touch ran")
    checked = policy(box, "validate", box.config_dir / "policy.dw")
    assert (run.returncode, checked.returncode) == ((1, 2) if refused else (0, 0))
    assert (box.workspace / "ran").exists() == box.dir.exists() == (not refused)
    assert run.stderr.splitlines() == ("box: " + checked.stdout).splitlines()[:-1] != []


def test_validate_says_when_it_has_no_home_to_check_against(box):
    box.env["HOME"] = "nowhere"
    result = policy(box, "validate", "-", input=PERMIT_ALL)
    assert result.stdout == CLEAN and "$HOME" in result.stderr


SAVED = {
    "plain": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "tabs": lambda text: re.sub(r"(?<=[,:)]) ", "\t", text),
    "no_last_newline": lambda text: text.rstrip("\n"),
    "blank_lines": lambda text: "\n" + text.replace("\n", " \n\n"),
    "notepad": lambda text: "\ufeff" + text.rstrip("\n").replace("\n", "\r\n"),
}
ACCENTED = f"""// Règles de l’équipe
{PERMIT_ALL}@id("données")
@description("Les données privées restent là.")
forbid (principal, action == Box::Action::"fs:write", resource)
when temporal {{
  formerly within 1h Box::Action::"fs:read"::response{{ input.path like "~/données/*" }} // lu
}};
// fin
"""


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_box_decides_the_same_however_its_policy_was_saved(box, saved):
    box.write("~/données/été", "privé\n")
    box.save()
    file = box.write("~/conf/policy.dw", saved(ACCENTED))
    assert policy(box, "validate", file).stdout == CLEAN
    result = box.run_saved("touch before; cat ~/données/été; touch after")
    assert result.stdout == "privé\n"
    assert "[policy: données]: Les données privées restent là.\n" in result.stderr
    assert [path.name for path in box.workspace.iterdir()] == ["before"]


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_replay_decides_the_same_however_its_files_were_saved(box, saved):
    box.write("s.cedarschema", saved(SCHEMA))
    box.write("e.dwschema", saved("// Un seul\ndecision event <A>::request {\n...inputs(A)\n}\n"))
    box.write("m.dw", saved('def cedar tea(?note) {\n?note == "thé" };\n'))
    box.write("p.dw", saved(TWO_A_MINUTE.replace("count_within(1m, ", "formerly within 1m ")
                            .replace("{}) > 2", '{ input.note: "café" }')
                            + "forbid () when { tea(context.input.note) };\n"))
    box.write("t.log", saved("".join(event(n, "zoë", fields=f'note: "{note}"') for n, note in
                                     enumerate(["eau", "thé", "eau", "café", "eau"]))))
    assert verdicts(policy(box, *REPLAY, "--event-schema=e.dwschema", "--macros=m.dw")) == (
        "ALLOW DENY ALLOW DENY DENY")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["p.dw", "s.cedarschema", "t.log"])
def test_another_encoding_is_refused_as_such(shop, name, encoding):
    extra = event(99, "zoë") if name == "t.log" else "// zoë"
    shop.write(name, ((shop.workspace / name).read_text() + extra).encode(encoding))
    result = policy(shop, *REPLAY)
    assert (result.returncode, result.stdout) == (2, "")
    assert re.match(rf"box: error: {name}:.*not UTF-8; save the file", result.stderr)


def rule(condition):
    return f'forbid (action == Box::Action::"fs:read") when {{ {condition} }};\n'


def nest(before, middle, after, times):
    return before * times + middle + after * times


READ = 'Box::Action::"fs:read"::response{}'
TEST = 'context.input.path == "a"'

# A policy of a given size, a size that loads, one that does not, and the limit's name.
LIMITS = {
    "bytes": (lambda n: PERMIT_ALL.ljust(n), 4 << 20, (4 << 20) + 1, r"4194304 bytes|4 MiB"),
    "parentheses": (lambda n: rule(nest("(", TEST, ")", n)), 100, 500000, "128 levels"),
    "negations": (lambda n: rule(nest("!", f"({TEST})", "", n)), 100, 1000000, "128 levels"),
    "sums": (lambda n: rule(nest("1 + ", "1 > 0", "", n)), 100, 100000, "128 levels"),
    "formulas": (lambda n: rule("temporal {%s}" % nest("formerly within 1s (", READ, ")", n)),
                 20, 100000, "128 levels"),
    "nodes": (lambda n: rule(f"[{'1,' * n}].contains(2)"), 1000, 600000, "500000 syntax nodes"),
    "macros": (lambda n: "".join(f"def cedar m{i}() {{ true }};" for i in range(n)),
               1024, 1025, "1024 macros"),
    "wide_expansion": (lambda n: "def cedar two(?a) { ?a || ?a };"
                       + rule(nest("two(", TEST, ")", n)), 8, 60, "500000 syntax nodes"),
    "deep_expansion": (lambda n: "def cedar deep(?a) { %s };" % nest("!", "?a", "", 50)
                       + rule(nest("deep(", TEST, ")", n)), 2, 3, "128 levels"),
}


@pytest.mark.parametrize("make, within, past, limit", LIMITS.values(), ids=LIMITS)
def test_a_policy_past_a_limit_is_refused_by_name(box, make, within, past, limit):
    assert policy(box, "validate", "-", input=make(within)).returncode == 0
    box.policy = make(past)
    run = box.run("touch ran")
    checked = policy(box, "validate", box.config_dir / "policy.dw")
    assert (run.returncode, checked.returncode) == (1, 2) and not box.dir.exists()
    assert re.search(limit, run.stderr) and re.search(limit, checked.stderr)


def test_endless_input_is_refused_at_the_limit(box):
    result = policy(box, "validate", "/dev/zero")
    assert result.returncode == 2 and "limit of 4194304 bytes" in result.stderr


def test_validate_takes_the_config_in_the_current_directory_if_that_loads(box):
    def validate(*words):
        return subprocess.run([BOX, "policy", "validate", *words], cwd=box.config_dir, env=box.env,
                              capture_output=True).returncode

    box.tables = '[mcp.shop]\ntype = "http"\ndestinations = ["shop.test"]\n'
    box.policy = 'forbid (principal, action == shop::Action::"pay", resource);'
    box.save()
    plain = box.write("plain.dw", "permit (principal, action, resource);")
    assert [validate(), validate("policy.dw"), validate(plain)] == [0, 0, 0]
    box.config.write_text("nonsense")
    assert [validate(), validate("policy.dw"), validate(plain)] == [2, 2, 0]
