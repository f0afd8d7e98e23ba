"""The operator of a running box, who answers what it holds and edits its policy."""

import json

from harness import forbid, wait_until


def ask(rule, action, when="true", wait=None):
    return (f'@ask("{wait}") ' if wait else "@ask ") + forbid(rule, action, when)


def approvals(box):
    """Nothing is held until the box is running."""
    return [json.loads(line) for line in box.operate("approvals", "--json").stdout.splitlines()]


def held(box, count=1):
    """Waits until that many operations are held, and gives them."""
    return wait_until(lambda: len(found := approvals(box)) == count and found)


def answer(box, verb, operation=None):
    operation = operation or held(box)[0]
    result = box.operate(verb, operation["id"])
    assert result.returncode == 0 and operation["id"] in result.stderr, result
    return operation


def try_reload(box, policy):
    (box.config_dir / "policy.dw").write_text(policy)
    return box.operate("reload")


def reload(box, policy):
    result = try_reload(box, policy)
    assert result.returncode == 0, result
    return result.stderr


def answers(box):
    """What the records say came of each question."""
    return [record["note"].removeprefix("ask_") for record in box.decisions()
            if record.get("note", "").startswith("ask_")]
