"""Runs public test suites, from a folder of archives that is no part of the project."""

import argparse
import datetime
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import samples

REJECTED = 2  # The exit status of `box policy validate` and of toml_driver.


def run(*command, given=b""):
    return subprocess.run(command, input=given, capture_output=True, check=False, timeout=120)


def exit_fault(done, wanted):
    if done.returncode == wanted:
        return None
    return f"exit {done.returncode}, not {wanted}\n" + (done.stdout + done.stderr).decode(
        errors="replace")


def difference(got, wanted):
    return None if got == wanted else f"got    {got}\nwanted {wanted}"


# Each suite yields (group, case, fault), the fault being None for a pass.
def dogwood(root, args):
    def verdicts(text):
        found = re.findall(r"^@(-?\d+) \(time point \d+\): (\w+)", text, re.MULTILINE)
        return [(time, {"true": "ALLOW", "false": "DENY"}.get(word, word)) for time, word in found]

    for policy in sorted(root.glob("*/policy.dw")):
        case = policy.parent
        inputs = [policy, "--policy-schema", case / "schema.cedarschema"]
        for flag, name in (("--event-schema", "events.dwschema"), ("--macros", "macros.dw")):
            if (case / name).exists():
                inputs += [flag, case / name]
        if (case / "reject").exists():
            done = run(args.box, "policy", "validate", *inputs)
            # Bad usage has the same status, but names no place in a file.
            placed = re.search(rb":\d+:\d+: ", done.stdout + done.stderr)
            yield "rejections", case.name, exit_fault(done, REJECTED) or (
                None if placed else done.stderr.decode())
        else:
            done = run(args.box, "policy", "replay", *inputs, "--trace", case / "trace.log")
            wanted = verdicts((case / "expected.txt").read_text("utf-8"))
            yield "replays", case.name, exit_fault(done, 0) or difference(
                verdicts(done.stdout.decode()), wanted)


def cedar(root, args):
    def ask(job):
        done = run(args.drivers / "cedar_driver", given=json.dumps(job).encode())
        if done.returncode:
            sys.exit(exit_fault(done, 0))
        return json.loads(done.stdout)

    def numbers(ids):
        return sorted(int(each.removeprefix("policy")) for each in ids)

    for path in sorted(root.glob("tests/**/*.json")):
        test, name = json.loads(path.read_bytes()), path.relative_to(root)
        schema, policies, entities = ((root / test[key]).read_text("utf-8")
                                      for key in ("schema", "policies", "entities"))
        [got] = ask({"schema": schema, "each": [policies]})
        agrees = got["loads"] and got["valid"] == test["shouldValidate"]
        yield "validations", name, None if agrees else got["messages"] or "it validates"
        if not got["loads"]:
            continue
        answers = ask({"schema": schema, "policies": policies, "entities": json.loads(entities),
                       "requests": test["requests"]})
        for i, request in enumerate(test["requests"]):
            wanted = {"decision": request["decision"], "reason": numbers(request["reason"]),
                      "errors": numbers(request["errors"])}
            yield "requests", f"{name} request {i}", difference(answers[i], wanted)


def strands_box(root, args):
    for policy in sorted(root.rglob("*.dw")):
        done = run(args.box, "policy", "validate", policy)
        yield "policies", policy.relative_to(root), exit_fault(done, 0)
    for config in sorted(root.glob("*/box.toml")):
        yield from samples.check(config.parent, args.box)


def moment(text):
    """Python before 3.11 reads only some spellings. The suite asks for milliseconds."""
    text = re.sub(r"\.(\d+)", lambda found: "." + found[1].ljust(3, "0")[:3], text)
    return text.upper().replace("Z", "+00:00")


SCALARS = {
    "string": str, "bool": str, "integer": int, "date-local": str,
    "float": lambda text: repr(float(text)),
    "datetime": lambda text: datetime.datetime.fromisoformat(moment(text)),
    "datetime-local": lambda text: datetime.datetime.fromisoformat(moment(text)),
    "time-local": lambda text: datetime.time.fromisoformat(moment(text)),
}


def meaning(tagged):
    if isinstance(tagged, list):
        return [meaning(item) for item in tagged]
    if isinstance(tagged.get("type"), str):
        return tagged["type"], SCALARS[tagged["type"]](tagged["value"])
    return {key: meaning(value) for key, value in tagged.items()}


def toml(root, args):
    for name in (root / "tests/files-toml-1.0.0").read_text().split():
        path, group = root / "tests" / name, name.split("/")[0]
        if path.suffix != ".toml":
            continue
        done = run(args.drivers / "toml_driver", given=path.read_bytes())
        if group == "invalid":
            yield group, name, exit_fault(done, REJECTED)
        else:
            wanted = meaning(json.loads(path.with_suffix(".json").read_bytes()))
            yield group, name, exit_fault(done, 0) or difference(
                meaning(json.loads(done.stdout)), wanted)


def sigv4(root, args):
    """The gateway refuses a folded header, so one is unfolded here."""
    for path in sorted(root.glob("*/context.json")):
        case, context = path.parent, json.loads(path.read_bytes())
        head, _, body = (case / "request.txt").read_text("utf-8").partition("\n\n")
        start, *lines = re.sub(r"\n(?=[ \t])", "", head).splitlines()
        method, target = re.fullmatch(r"(\S+) (.*) HTTP/1.1", start).groups()
        keys, fields = context["credentials"], [line.split(":", 1) for line in lines]
        if "token" in keys and not context.get("omit_session_token"):
            fields.append(["X-Amz-Security-Token", keys["token"]])
        time = datetime.datetime.fromisoformat(moment(context["timestamp"]))
        job = dict(context, method=method, fields=fields, body=body, time=int(time.timestamp()),
                   path=target.partition("?")[0], query=target.partition("?")[2],
                   id=keys["access_key_id"], secret=keys["secret_access_key"])
        done = run(args.drivers / "sigv4_driver", given=json.dumps(job).encode())
        canonical = (case / "header-canonical-request.txt").read_text("utf-8")
        signed = (case / "header-signed-request.txt").read_text("utf-8")
        wanted = canonical + "\n" + re.search("^Authorization:(.*)", signed, re.MULTILINE)[1]
        yield "signatures", case.name, exit_fault(done, 0) or difference(
            done.stdout.decode(), wanted)


# Each archive's name, and the groups that must find cases in it.
SUITES = {
    "dogwood": (dogwood, ["replays", "rejections"]),
    "cedar": (cedar, ["validations", "requests"]),
    "strands-box": (strands_box, ["policies", "starts", "decisions"]),
    "sigv4": (sigv4, ["signatures"]),
    "toml": (toml, ["valid", "invalid"]),
}


def run_suite(name, args):
    suite, groups = SUITES[name]
    archive = args.data / f"{name}.tar.gz"
    if not archive.is_file():
        sys.exit(f"{archive} is missing; set CONFORMANCE_DATA to the folder of archives")
    shutil.rmtree(args.scratch / name, ignore_errors=True)
    subprocess.run(["tar", "-xzf", archive, "-C", args.scratch], check=True)
    found, passed = Counter(), Counter()
    for group, case, fault in suite(args.scratch / name, args):
        found[group] += 1
        passed[group] += fault is None
        if fault is not None:
            print(f"FAILED {name}: {case}\n{fault}")
    print(f"{name}:", ", ".join(f"{passed[each]} of {found[each]} {each}" for each in groups))
    return all(0 < passed[each] == found[each] for each in groups)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of archives")
    parser.add_argument("scratch", type=Path, help="where to unpack them")
    parser.add_argument("box", type=Path)
    parser.add_argument("drivers", type=Path, help="the folder of the *_driver programs")
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    results = [run_suite(name, args) for name in SUITES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
