"""Runs the commands that look at a box's history."""

import json
import subprocess

from harness import BOX, PATIENCE


def argv(box, *words):
    return [BOX, *map(str, words), "--config", str(box.config)]


def command(box, *words, **options):
    options = {"stdout": subprocess.PIPE, "env": box.env, **options}
    return subprocess.run(argv(box, *words), cwd=box.home, stderr=subprocess.PIPE, text=True,
                          timeout=PATIENCE, **options)


def output(box, *words):
    result = command(box, *words)
    assert result.returncode == 0, result
    return result.stdout


def objects(box, *words):
    return [json.loads(line) for line in output(box, *words, "--json").splitlines()]
