"""Reads the manual: its pages, their fenced blocks, and every policy that they show."""

import re
from dataclasses import dataclass

from harness import PROJECT

PAGES = [PROJECT / "README.md", *sorted(
    page for part in ("docs", "examples", "skills") for page in (PROJECT / part).rglob("*.md"))]

FENCE = re.compile(r"^[ \t>]*(?P<mark>`{3,}|~{3,})(?P<tag>[^`\n]*)\n(?P<text>.*?)"
                   r"(?:^[ \t>]*(?P=mark)[`~]*[ \t]*$|\Z)", re.M | re.S)
STRING = r'"(?:[^"\\\n]|\\.)*"'
OPENING = (r"\b(?:(?:permit|forbid)\s*\(\s*principal\b|expect\s+within\s+\d"
           r"|def\s+(?:cedar|temporal)\s+\w+\()")
RULE = re.compile(rf"(?:@\w+(?:\({STRING}\))?\s+)*{OPENING}(?:{STRING}|[^;`])*;?")
QUOTED_BY_A_DIAGNOSTIC = re.compile(r"^ *\d+ \| .*$", re.M)


@dataclass
class Policy:
    line: int
    text: str
    tags: tuple = ()


def line_of(text, offset):
    return text.count("\n", 0, offset) + 1


def blank(found):
    return "\n" * found[0].count("\n")


def blocks(page, tag):
    """Maps the first line of each fenced block that has just that tag to its text."""
    text = page.read_text()
    return {line_of(text, found.start()): found["text"]
            for found in FENCE.finditer(text) if found["tag"].strip() == tag}


def prose(text):
    return FENCE.sub(blank, text)


def policies(text):
    """Each `dogwood` block, and each rule that stands anywhere else.

    Left out are a transcript that brings a schema of its own, and a phrase in the prose that
    is no whole rule.
    """
    found = []

    def take(block):
        language, *tags = block["tag"].lower().split() or [""]
        line = line_of(text, block.start())
        if language == "dogwood":
            found.append(Policy(line, block["text"], tuple(tags)))
        elif not (language == "console" and "--policy-schema" in block["text"]):
            shown = QUOTED_BY_A_DIAGNOSTIC.sub("", block["text"])
            found.extend(Policy(line + line_of(shown, rule.start()), rule[0])
                         for rule in RULE.finditer(shown))
        return blank(block)

    rest = FENCE.sub(take, text)
    for rule in RULE.finditer(rest):
        phrase = rest[rule.end():].startswith("`") and not rule[0].endswith(";")
        if not phrase and "..." not in rule[0]:
            found.append(Policy(line_of(rest, rule.start()), rule[0]))
    return found


def anchors(page):
    """The names by which a link reaches the page's headings."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)$", prose(page.read_text()), re.M)}
