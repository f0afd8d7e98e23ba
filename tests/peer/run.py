"""Compares src/dogwood with Cedar's own implementation, on cases that seeds generate."""

import argparse
import json
import os
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import literals
from rules import Rule, probe
from world import RESERVED, World

SHOWN_FAILURES = 3

BLANKS = ["\u00a0", "\f", "\u200b", "// note\r"]
RULE_WORDS = BLANKS + """( ) [ ] { } , ; : :: . ! - + * / % = == < && || @ if then else true in is
    like has principal action resource context when unless permit ip contains isEmpty lessThan
    __cedar a Action 1 007 "a" ?principal""".split()
SCHEMA_WORDS = BLANKS + """{ } [ ] < > , ; : :: = ? @ entity action type namespace in enum tags
    appliesTo principal resource context attributes Set Long String Bool Boolean Record Entity
    Extension ipaddr decimal Action User A T1 __cedar if true is "a" """.split()
# Declarations that are added to a schema, because damage to one token rarely makes their like.
DECLARATIONS = """entity User; entity Long; entity String, Set; entity ipaddr; entity Action;
    entity T1; type User = Long; type T1 = T1; type T1 = Set<T2>; type T2 = { a: T1 };
    type decimal = Long; type Action = Long; type Set = Long; type U = Action; type U = A::Action;
    type U = { a: Long, a: Bool }; type U = B::User; type U = __cedar::User; entity U in Action;
    entity U in T1; entity U in []; entity U in [U, U]; entity U, U; entity U enum ["a", "a"];
    entity U enum []; entity U = T1; entity U tags U; action read; action u in u; action u in [];
    action u in read; action u in A::Action::"read"; action u in Action::"read";
    action u in User::"read"; action u attributes {}; action u appliesTo {};
    action u appliesTo { context: {} }; action u appliesTo { principal: [], resource: User };
    action u appliesTo { principal: Action, resource: Action };
    action u appliesTo { principal: User, resource: User, context: T1 };
    action u appliesTo { principal: User, resource: User, context: User };
    action u appliesTo { principal: T1, resource: [User, User] };""".split(";")[:-1]

# Each must turn up, or the generator has stopped reaching it.
CLASSES = ["schema accepted", "schema refused", "rule does not parse", "rule valid",
           "rule valid but never applies", "rule invalid", "request allowed",
           "request denied by a rule", "request denied by default", "entities refused",
           "evaluation true", "evaluation false", "evaluation error"]

# Where Dogwood's grammar is not Cedar's: the side that alone refuses, and what it says.
DIALECT = [
    ("Cedar", "chained comparisons", "multiple relational operators"),
    ("Cedar", "long runs of ! or -", "too many occurrences of"),
    ("Cedar", "scopes in any order", "found the variable|missing the `.*` variable in the scope"),
    ("Cedar", "keywords as field names", "is reserved|invalid attribute name|RHS of a `has`"),
    ("Boxwood", "wrong argument counts", "` takes (one|no) argument"),
]
KEYWORDS = "|".join(RESERVED | {"__cedar"})
KEYWORD_AS_FIELD = re.compile(rf"(\.|\bhas) *({KEYWORDS})\b|\b({KEYWORDS}) *:(?!:)")


def changed_schema(world):
    rng = world.rng
    if rng.random() < 0.6:
        return literals.damage(rng, world.schema, SCHEMA_WORDS)
    added = "".join(each + ";" for each in rng.sample(DECLARATIONS, rng.randint(1, 2)))
    if rng.random() < 0.3:
        return f"{world.schema}namespace {rng.choice(['A', 'C', 'A::C', '__cedar'])} {{{added}}}"
    at = rng.choice([found.end() for found in re.finditer("\n", world.schema)])
    return world.schema[:at] + added + world.schema[at:]


class Side:
    """A program that answers each line with a line."""

    def __init__(self, *command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(self, case):
        self.process.stdin.write(json.dumps(case).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self, case):
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"{self.process.args[-1]} stopped at this case:\n{json.dumps(case)}")
        return json.loads(line)

    def close(self):
        self.process.stdin.close()
        if self.process.wait():
            sys.exit(f"{self.process.args[-1]} failed as it ended")


def dialect_difference(rule, ours, cedar):
    side, result = ("Cedar", cedar) if ours["loads"] else ("Boxwood", ours)
    for refuser, name, complaint in DIALECT:
        if refuser == side and re.search(complaint, result["messages"]):
            if "keywords" not in name or KEYWORD_AS_FIELD.search(rule):
                return name
    return None


class Comparison:
    def __init__(self, sides):
        self.sides, self.counts, self.failures = sides, Counter(), []
        self.seed = self.world = None

    def ask(self, **case):
        """Pairs our results with Cedar's."""
        case.setdefault("schema", self.world.schema)
        for side in self.sides:
            side.send(case)
        ours, cedar = (side.receive(case) for side in self.sides)
        self.agree(len(ours), len(cedar), **case, Boxwood=ours, Cedar=cedar)
        return zip(ours, cedar)

    def agree(self, ours, cedar, **shown):
        if ours != cedar:
            self.failures.append({"seed": self.seed, "schema": self.world.schema, **shown})
        return ours == cedar

    def compare_schema(self, schema):
        for ours, cedar in self.ask(schema=schema):
            if self.agree(ours["loads"], cedar["loads"], schema=schema, Boxwood=ours, Cedar=cedar):
                self.counts["schema accepted" if ours["loads"] else "schema refused"] += 1

    def compare_rules(self, rules):
        """Yields those that both sides parse."""
        for rule, (ours, cedar) in zip(rules, self.ask(each=rules)):
            known = ours["loads"] != cedar["loads"] and dialect_difference(rule, ours, cedar)
            if known:
                self.counts["dialects differ: " + known] += 1
            elif self.agree(verdict(ours), verdict(cedar), rule=rule, Boxwood=ours, Cedar=cedar):
                self.counts[verdict(ours)] += 1
            if ours["loads"] and cedar["loads"]:
                yield rule

    def compare_decisions(self, rules, entities, targets):
        """Yields the answers that the two sides agree on."""
        case = {"policies": "\n".join(rules), "entities": entities}
        requests = [self.world.request(target) for target in targets]
        for request, (ours, cedar) in zip(requests, self.ask(**case, requests=requests)):
            if self.agree("refused" in ours or ours, "refused" in cedar or cedar, **case,
                          request=request, Boxwood=ours, Cedar=cedar):
                yield ours

    def run(self, seed):
        rng = random.Random(seed)
        self.seed, self.world = seed, World(rng)
        world = self.world
        for schema in [world.schema] + [changed_schema(world) for _ in range(8)]:
            self.compare_schema(schema)

        targets = [world.target(), world.target()]
        rules = ["permit " + Rule(world, rng.choice(targets)).write() for _ in range(24)]
        rules += [literals.damage(rng, rule, RULE_WORDS) for rule in rules[:12]]
        rules += ["permit " + probe(world) for _ in range(4)]
        rules = [rule for rule in self.compare_rules(rules) if rule.startswith("permit")]

        # Among permits alone, the determining rules show the value of every one.
        for answer in self.compare_decisions(rules, world.entities(), targets * 3):
            true, error = len(answer["reason"]), len(answer["errors"])
            self.counts.update({"evaluation true": true, "evaluation error": error,
                                "evaluation false": len(rules) - true - error})
        for entities in (world.entities(), world.spoilt_entities()):
            mixed = [rng.choice(["permit", "forbid"]) + rule.removeprefix("permit")
                     for rule in world.some(rules, 3, 10)]
            self.counts.update(map(outcome, self.compare_decisions(mixed, entities, targets)))


def verdict(result):
    if not result["valid"]:
        return "rule invalid" if result["loads"] else "rule does not parse"
    return "rule valid but never applies" if result["warnings"] else "rule valid"


def outcome(answer):
    if "refused" in answer:
        return "entities refused"
    if answer["decision"] == "allow":
        return "request allowed"
    return "request denied by a rule" if answer["reason"] else "request denied by default"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", help="the program built from driver.c")
    parser.add_argument("packages", type=Path, help="where package.json is installed")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=120, help="how many seeds")
    args = parser.parse_args()
    os.environ["NODE_PATH"] = str(args.packages.resolve() / "node_modules")
    # Node 20 crashes when optimized JavaScript that is calling WebAssembly gets deoptimized.
    sides = [Side(args.driver), Side("node", "--no-opt", Path(__file__).with_name("cedar.js"))]
    comparison = Comparison(sides)
    seeds = range(args.first, args.first + args.seeds)
    for seed in seeds:
        comparison.run(seed)
    for side in sides:
        side.close()

    print(f"Agreement with Cedar on seeds {seeds[0]} to {seeds[-1]}:")
    for name in dict.fromkeys(CLASSES + sorted(comparison.counts)):
        print(f"{comparison.counts[name]:9}  {name}")
    print(f"{len(comparison.failures):9}  disagreements")
    for failure in comparison.failures[:SHOWN_FAILURES]:
        for name, part in failure.items():
            print(f"---- {name}\n{part if isinstance(part, str) else json.dumps(part)}")
    unreached = [name for name in CLASSES if not comparison.counts[name]]
    if unreached:
        print("No case fell in:", ", ".join(unreached))
    return 1 if comparison.failures or unreached else 0


if __name__ == "__main__":
    sys.exit(main())
