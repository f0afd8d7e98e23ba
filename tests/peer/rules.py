"""Random Cedar rules for a world: well typed, except for slips that are made on purpose."""

import literals
from world import ATTRIBUTES, SCALARS, is_name

IF, OR, AND, RELATION, SUM, PRODUCT, UNARY, MEMBER = range(8)
ORDERINGS = ["<", "<=", ">", ">="]

# For each type, the methods that give it: (receiver's type, names, argument's type).
METHODS = {
    "Bool": [("decimal", "lessThan lessThanOrEqual greaterThan greaterThanOrEqual", "decimal"),
             ("ipaddr", "isIpv4 isIpv6 isLoopback isMulticast", None),
             ("ipaddr", "isInRange", "ipaddr")],
    "Long": [("duration", "toMilliseconds toSeconds toMinutes toHours toDays", None)],
    "datetime": [("datetime", "offset", "duration"), ("datetime", "toDate", None)],
    "duration": [("datetime", "durationSince", "datetime"), ("datetime", "toTime", None)],
}


class Rule:
    """An expression is (text, precedence). Reading something optional adds its test to `guards`,
    and an enclosing condition puts the test in front."""

    def __init__(self, world, target):
        self.world, self.rng, self.target = world, world.rng, target
        self.slips = self.rng.choice([0, 0, 0.02, 0.06])
        self.guards = []
        action, principal, resource = target
        self.paths = []
        self.add_paths("principal", ("entity", principal), [], 3)
        self.add_paths("resource", ("entity", resource), [], 2)
        self.add_paths("action", ("entity", action[0]), [], 0)
        self.add_paths("context", ("record", world.actions[action].context), [], 3)
        kind = self.rng.choice(list(world.types))
        self.add_paths(self.entity(kind), ("entity", kind), [], 1)

    def slip(self):
        return self.rng.random() < self.slips

    def attributes(self, kind):
        if kind[0] == "entity" and kind[1] in self.world.types:
            return self.world.types[kind[1]].attributes
        return kind[1] if kind[0] == "record" else {}

    def access(self, name):
        if is_name(name) and self.rng.random() < 0.9:
            return "." + name
        return f"[{literals.quote(self.rng, name)}]"

    def add_paths(self, text, kind, guards, depth):
        self.paths.append((text, kind, guards))
        if not depth:
            return
        for name, (inner, optional) in self.attributes(kind).items():
            test = [f"{text} has {self.world.spell_key(name)}"] * optional
            self.add_paths(text + self.access(name), inner, guards + test, depth - 1)
        declared = kind[0] == "entity" and self.world.types.get(kind[1])
        if declared and declared.tags:
            keys = [each for each, its, tests in self.paths if its == "String" and not tests]
            key = self.rng.choice(keys[:2] + [f'"{each}"' for each in literals.TAG_KEYS])
            self.add_paths(f"{text}.getTag({key})", declared.tags,
                           guards + [f"{text}.hasTag({key})"], depth - 1)

    def entity(self, kind):
        uid = self.world.uid(kind)
        if self.slip():
            uid[self.rng.choice(["type", "id"])] = "Nobody"
        return f"{uid['type']}::{literals.quote(self.rng, uid['id'])}"

    def action(self):
        return self.entity(self.rng.choice(list(self.world.actions))[0])

    def entity_type(self):
        if self.rng.random() < 0.15:
            return self.rng.choice(list(self.world.actions))[0]
        return self.rng.choice([*self.target[1:], *self.world.types])

    def any_type(self):
        if self.rng.random() < 0.5:
            return self.rng.choice(self.paths)[1]
        return self.world.random_type(2)

    def text(self, kind, depth, least=IF):
        text, precedence = self.expression(kind, depth)
        return f"({text})" if precedence < least or self.rng.random() < 0.03 else text

    def expression(self, kind, depth):
        if self.slip():
            kind = self.any_type()
        if kind == "Bool" and depth > 0:
            outer, self.guards = self.guards, []
            found = self.rng.choice(self.CONDITIONS)(self, depth - 1)
            if self.guards and self.rng.random() < 0.75:
                found = self.guarded(found)
            self.guards = outer + self.guards
            return found
        roll = self.rng.random()
        if depth > 0 and roll < 0.08:
            return self.choice(depth - 1, kind)
        if depth > 0 and roll < 0.12:
            return self.literal(("record", {"a": (kind, False)}), depth - 1)[0] + ".a", MEMBER
        if depth > 0 and roll < 0.4 and kind == "Long":
            return self.arithmetic(depth - 1)
        if depth > 0 and roll < 0.5 and kind in SCALARS and kind in METHODS:
            return self.method(depth - 1, kind)
        paths = [each for each in self.paths if each[1] == kind]
        if paths and self.rng.random() < 0.65:
            text, _, guards = self.rng.choice(paths)
            self.guards += guards
            return text + (self.access(self.rng.choice(ATTRIBUTES)) if self.slip() else ""), MEMBER
        return self.literal(kind, depth)

    def guard(self, test):
        """The test, sometimes within something that may or may not still imply it."""
        if self.rng.random() < 0.75:
            return test
        form = self.rng.choice([
            "({0} || {0})", "({0} || {1})", "({1} || {0})", "({1} && {0})", "({0} && {1})",
            "!!({0})", "({0}) == true", "(if {0} then {1} else {2})", "(if {1} then {0} else {0})",
            "(if {1} then {0} else {2})", "(if {1} then {2} else {0})", "({1} || {0} || {2})",
            "({0} && {1} || {0} && {2})", "({0} || {1} && {0})"])
        others = ["true", "false", "1 < 2", "principal is " + self.entity_type()]
        return form.format(test, self.rng.choice(others), self.rng.choice(others))

    def guarded(self, found):
        tests = " && ".join(self.guard(test) for test in self.guards if not self.slip()) or "true"
        self.guards = []
        if self.rng.random() < 0.2:
            return f"if {tests} then {found[0]} else {self.rng.choice(['true', 'false'])}", IF
        return f"{tests} && {found[0] if found[1] >= AND else '(' + found[0] + ')'}", AND

    def literal(self, kind, depth):
        rng = self.rng
        if kind == "Bool":
            return rng.choice(["true", "false"]), MEMBER
        if kind == "Long":
            large = [2**63, -2**63 - 1] if self.slip() else literals.LARGE
            n = rng.choice(large if rng.random() < 0.2 else literals.SMALL)
            return str(n), UNARY if n < 0 else MEMBER
        if kind == "String":
            odd = rng.choice(literals.ODD_STRINGS)
            return odd if self.slip() else literals.quote(rng, rng.choice(literals.STRINGS)), MEMBER
        if kind in SCALARS:
            text = rng.choice(literals.WELL_FORMED[kind])
            text = literals.quote(rng, literals.doubtful(rng, kind) if self.slip() else text)
            argument = self.text("String", 1) if self.slip() else text
            return f"{literals.CONSTRUCTORS[kind]}({argument})", MEMBER
        if kind[0] == "entity":
            return self.entity(kind[1]), MEMBER
        if kind[0] == "Set":
            count = 0 if self.slip() else rng.randint(1, 3)
            return f"[{', '.join(self.text(kind[1], depth - 1) for _ in range(count))}]", MEMBER
        members = [f"{self.world.spell_key(name)}: {self.text(inner, depth - 1)}"
                   for name, (inner, _) in kind[1].items() if not self.slip()]
        rng.shuffle(members)
        return "{" + ", ".join(members) + "}", MEMBER

    def infix(self, left, operators, right, depth, precedence):
        first = self.text(left, depth, precedence + (precedence == RELATION and not self.slip()))
        second = self.text(right, depth, precedence + 1)
        return f"{first} {self.rng.choice(operators)} {second}", precedence

    def arithmetic(self, depth):
        operators, precedence = self.rng.choice([("+-", SUM), ("*", PRODUCT), ("", UNARY)])
        if operators:
            return self.infix("Long", operators, "Long", depth, precedence)
        return "-" * self.rng.randint(1, 2) + self.text("Long", depth, MEMBER), UNARY

    def call(self, receiver, names, argument, depth):
        return (f"{self.text(receiver, depth, MEMBER)}.{self.rng.choice(names.split())}"
                f"({self.text(argument, depth) if argument else ''})"), MEMBER

    def method(self, depth, kind="Bool"):
        return self.call(*self.rng.choice(METHODS[kind]), depth)

    def choice(self, depth, kind="Bool"):
        return (f"if {self.text('Bool', depth)} then {self.text(kind, depth)} "
                f"else {self.text(kind, depth)}"), IF

    def junction(self, depth):
        operator, precedence = self.rng.choice([("&&", AND), ("||", OR)])
        return self.infix("Bool", [operator], "Bool", depth, precedence)

    def negation(self, depth):
        run = self.rng.randint(3, 5) if self.slip() else self.rng.randint(1, 2)
        return "!" * run + self.text("Bool", depth, MEMBER), UNARY

    def equality(self, depth):
        kind = self.any_type()
        other = ("entity", self.entity_type()) if kind[0] == "entity" else self.any_type()
        return self.infix(kind, ["==", "!="], other if self.rng.random() < 0.1 else kind, depth,
                          RELATION)

    def ordering(self, depth):
        kind = self.any_type() if self.slip() else self.rng.choice(["Long", "datetime", "duration"])
        return self.infix(kind, ORDERINGS, kind, depth, RELATION)

    def membership(self, depth):
        member, group = self.entity_type(), ("entity", self.entity_type())
        if member not in self.world.types:
            group = ("entity", self.rng.choice(list(self.world.actions))[0])
        operator = f"is {self.entity_type()} in" if self.rng.random() < 0.2 else "in"
        return self.infix(("entity", member), [operator], self.rng.choice([group, ("Set", group)]),
                          depth, RELATION)

    def type_test(self, depth):
        subject = self.text(("entity", self.entity_type()), depth, SUM)
        stranger = self.rng.choice(["Nobody", "Nobody::Action"])
        return f"{subject} is {stranger if self.slip() else self.entity_type()}", RELATION

    def like(self, depth):
        odd = self.rng.choice(literals.ODD_STRINGS)
        return (f"{self.text('String', depth, SUM)} like "
                f"{odd if self.slip() else literals.pattern(self.rng)}"), RELATION

    def has(self, depth):
        kind = self.rng.choice([its for _, its, _ in self.paths if its[0] in ("entity", "record")])
        owner, names = self.text(kind, depth, SUM), []
        while not names or (all(map(is_name, names)) and self.rng.random() < 0.5):
            known = self.attributes(kind)
            name = self.rng.choice([*known, *known, "c"])
            if names and not is_name(name):
                break
            names.append(name)
            kind = known.get(name, ("Bool",))[0]
            if not self.attributes(kind) and not self.slip():
                break
        return f"{owner} has {'.'.join(names) if names[1:] else self.world.spell_key(names[0])}", \
            RELATION

    def set_test(self, depth):
        sets = [its for _, its, _ in self.paths if its[0] == "Set"]
        kind = self.rng.choice(sets[:3] + [("Set", self.any_type())])
        return self.call(kind, *self.rng.choice([("contains", kind[1]), ("isEmpty", None),
                                                 ("containsAll containsAny", kind)]), depth)

    def tag_test(self, depth):
        return self.call(("entity", self.entity_type()), "hasTag", "String", depth)

    CONDITIONS = [junction, junction, junction, junction, negation, choice, equality, equality,
                  equality, ordering, membership, membership, type_test, like, has, has, set_test,
                  tag_test, method]

    def entity_scope(self, variable, kind):
        if self.rng.random() < 0.08:
            kind = self.entity_type()
        group = self.rng.choice([kind, *getattr(self.world.types.get(kind), "parents", [])])
        return variable + self.rng.choice(["", f" is {kind}", f" is {kind}", f" is {kind}",
                                           f" is {kind}", f" == {self.entity(kind)}",
                                           f" in {self.entity(group)}",
                                           f" is {kind} in {self.entity(group)}"])

    def action_scope(self):
        own = '{}::"{}"'.format(*self.target[0])
        if self.rng.random() < 0.7:
            return "action == " + own
        several = ", ".join(self.action() for _ in range(self.rng.randint(0, 2)))
        return self.rng.choice(["action", f"action in {own}", f"action in {self.action()}",
                                f"action == {self.action()}", f"action in [{several}]"])

    def clause(self):
        found = self.expression("Bool", self.rng.randint(1, 4))
        text = self.guarded(found)[0] if self.guards else found[0]
        return f" {self.rng.choice(['when', 'when', 'unless'])} {{ {text} }}"

    def write(self):
        """All of the rule that follows its effect."""
        scope = [self.entity_scope("principal", self.target[1]), self.action_scope(),
                 self.entity_scope("resource", self.target[2])]
        clauses = "".join(self.clause() for _ in range(self.rng.choice([0, 1, 1, 1, 1, 1, 2, 2])))
        return f"({', '.join(scope)}){clauses};"


def probe(world):
    """A rule that tells what a constructor makes of a doubtful string, or a pattern of a text."""
    rng = world.rng
    kind = rng.choice([*literals.CONSTRUCTORS, "String"])
    if kind == "String":
        odd = rng.choice(literals.ODD_STRINGS)
        test = (f"{literals.quote(rng, rng.choice(literals.STRINGS))} like "
                f"{rng.choice([odd, literals.pattern(rng)])}")
    else:
        test = " == ".join(f"{literals.CONSTRUCTORS[kind]}({literals.quote(rng, text)})" for text in
                           (literals.doubtful(rng, kind), rng.choice(literals.WELL_FORMED[kind])))
    return f"(principal, action, resource) when {{ {test} }};"
