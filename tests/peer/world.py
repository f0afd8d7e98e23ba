"""Random schemas, with entities and requests that fit them.

A type is the name of a scalar, or ("Set", element), ("entity", name) or ("record", attributes),
where attributes map a name to (type, optional).
"""

import re
from dataclasses import dataclass, field

import literals

SCALARS = ["Bool", "Long", "String", "decimal", "ipaddr", "datetime", "duration"]
ATTRIBUTES = ["a", "b", "c", "name", "owner", "action", "tags", "two words", "é", "", "in"]
IDS = ["x", "y", "z", "", "it's \"é\"\n"]
RESERVED = {"true", "false", "if", "then", "else", "in", "is", "like", "has"}


def is_name(text):
    return re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", text) and text not in RESERVED


def qualify(space, name):
    return f"{space}::{name}" if space else name


@dataclass
class EntityType:
    parents: list = field(default_factory=list)
    attributes: dict = field(default_factory=dict)
    tags: object = None
    choices: list = None


@dataclass
class Action:
    parents: list
    principals: list
    resources: list
    context: dict


class World:
    def __init__(self, rng):
        self.rng = rng
        self.spaces = rng.choice([[""], ["A"], ["", "A"], ["A", "A::B"], ["", "A", "B"]])
        names = rng.sample(["User", "Group", "Doc", "Folder", "Color"], rng.randint(2, 5))
        self.types = {qualify(rng.choice(self.spaces), name): EntityType() for name in names}
        for i, declared in enumerate(self.types.values()):
            self.fill(declared, list(self.types)[:i + 1])
        self.actions = {}
        for name in rng.sample(["read", "write", "all", "fs:move", "x"], rng.randint(1, 5)):
            self.add_action(name)
        self.lines = {space: [] for space in self.spaces}
        self.commons = 0
        self.schema = self.write_schema()

    def some(self, items, least, most):
        items = list(items)
        return self.rng.sample(items, min(len(items), self.rng.randint(least, most)))

    def fill(self, declared, groups):
        """Types form no cycle longer than one: Cedar 4.11 closes those wrongly, by hash order."""
        if self.rng.random() < 0.15:
            declared.choices = self.some(IDS, 1, 3)
            return
        declared.parents = self.some(groups, 0, 2)
        declared.attributes = self.random_attributes(2)
        if self.rng.random() < 0.4:
            declared.tags = self.random_type(1)

    def add_action(self, name):
        uid = (qualify(self.rng.choice(self.spaces), "Action"), name)
        action = Action(self.some(self.actions, 0, 2), [], [], {})
        if not self.actions or self.rng.random() < 0.8:
            action.principals = self.some(self.types, 1, 2)
            action.resources = self.some(self.types, 1, 2)
            action.context = self.random_attributes(2)
        self.actions[uid] = action

    def random_attributes(self, depth):
        return {name: (self.random_type(depth), self.rng.random() < 0.4)
                for name in self.some(ATTRIBUTES, 0, 2 + depth * 2)}

    def random_type(self, depth):
        roll = self.rng.random()
        if depth and roll < 0.15:
            return ("Set", self.random_type(depth - 1))
        if depth and roll < 0.3:
            return ("record", self.random_attributes(depth - 1))
        if roll > 0.8:
            return ("entity", self.rng.choice(list(self.types)))
        return self.rng.choice(SCALARS + SCALARS[:3])

    def spell_key(self, name):
        return name if is_name(name) and self.rng.random() < 0.9 else literals.quote(self.rng, name)

    def spell_name(self, space, full):
        home, _, tail = full.rpartition("::")
        return tail if home == space and self.rng.random() < 0.7 else full

    def spell_names(self, names):
        return names[0] if len(names) == 1 and self.rng.random() < 0.5 else f"[{', '.join(names)}]"

    def spell_entity_types(self, space, names):
        return self.spell_names([self.spell_name(space, name) for name in names])

    def spell_record(self, space, attributes):
        parts = [f"{self.annotation()}{self.spell_key(name)}{'?' * optional}: "
                 f"{self.spell_type(space, kind)}" for name, (kind, optional) in attributes.items()]
        return "{ " + ", ".join(parts) + ("," if parts and self.rng.random() < 0.2 else "") + " }"

    def spell_type(self, space, kind):
        if self.rng.random() < 0.12:
            self.commons += 1
            home, name = self.rng.choice(self.spaces), f"T{self.commons}"
            self.declare(home, f"type {name} = {self.spell_type(home, kind)}")
            return self.spell_name(space, qualify(home, name))
        if kind in SCALARS:
            return "__cedar::" + kind if self.rng.random() < 0.05 else kind
        if kind[0] == "Set":
            return f"Set<{self.spell_type(space, kind[1])}>"
        if kind[0] == "entity":
            return self.spell_name(space, kind[1])
        return self.spell_record(space, kind[1])

    def annotation(self):
        return self.rng.choice(['@doc("note") ', "@flag "]) if self.rng.random() < 0.05 else ""

    def declare(self, space, text):
        self.lines[space].append(f"{self.annotation()}{text};\n")

    def write_entity_type(self, full, declared):
        space, _, text = full.rpartition("::")
        if declared.choices:
            text += f" enum [{', '.join(literals.quote(self.rng, c) for c in declared.choices)}]"
        if declared.parents:
            text += " in " + self.spell_entity_types(space, declared.parents)
        if declared.attributes:
            text += self.rng.choice([" ", " = "]) + self.spell_record(space, declared.attributes)
        if declared.tags:
            text += " tags " + self.spell_type(space, declared.tags)
        self.declare(space, "entity " + text)

    def write_action(self, uid, action):
        space, text = uid[0].rpartition("::")[0], self.spell_key(uid[1])
        if action.parents:
            text += " in " + self.spell_names([
                self.spell_key(name) if kind == uid[0] and self.rng.random() < 0.7
                else f'{kind}::"{name}"' for kind, name in action.parents])
        if action.principals:
            parts = ["principal: " + self.spell_entity_types(space, action.principals),
                     "resource: " + self.spell_entity_types(space, action.resources)]
            if action.context:
                parts.append("context: " + self.spell_type(space, ("record", action.context)))
            self.rng.shuffle(parts)
            text += " appliesTo { " + ", ".join(parts) + " }"
        self.declare(space, "action " + text)

    def write_schema(self):
        for full, declared in self.types.items():
            self.write_entity_type(full, declared)
        for uid, action in self.actions.items():
            self.write_action(uid, action)
        text = ""
        for space, lines in self.lines.items():
            self.rng.shuffle(lines)
            text += f"namespace {space} {{\n{''.join(lines)}}}\n" if space else "".join(lines)
        return text

    def ids(self, kind):
        if kind in self.types:
            return self.types[kind].choices or IDS
        return [name for each, name in self.actions if each == kind]

    def uid(self, kind):
        ids = self.ids(kind)
        return {"type": kind, "id": self.rng.choice(ids + ids[:2] * 2)}

    def value(self, kind):
        if kind in SCALARS:
            return literals.json_value(self.rng, kind)
        if kind[0] == "Set":
            return [self.value(kind[1]) for _ in range(self.rng.randint(0, 3))]
        if kind[0] == "entity":
            return {"__entity": self.uid(kind[1])}
        return {name: self.value(inner) for name, (inner, optional) in kind[1].items()
                if not optional or self.rng.random() < 0.65}

    def entities(self):
        """A parent comes earlier in the list than its children, so there is no cycle."""
        uids = [{"type": kind, "id": name} for kind in self.types for name in self.ids(kind)]
        self.rng.shuffle(uids)
        store = []
        for i, uid in enumerate(uids):
            declared = self.types[uid["type"]]
            above = [each for each in uids[:i] if each["type"] in declared.parents]
            tags = self.some(literals.TAG_KEYS, 0, 3) if declared.tags else []
            if self.rng.random() < 0.85:
                store.append({"uid": uid, "parents": self.some(above, 0, 3),
                              "attrs": self.value(("record", declared.attributes)),
                              "tags": {key: self.value(declared.tags) for key in tags}})
        return store

    def action_entity(self, uid):
        above = self.actions[uid].parents
        if self.rng.random() < 0.2:
            above = self.some(self.actions, 0, 2)
        return {"uid": {"type": uid[0], "id": uid[1]}, "attrs": {},
                "parents": [{"type": kind, "id": name} for kind, name in above]}

    def spoilt_entities(self):
        """A store with one change, which the schema may or may not allow."""
        store = self.entities()
        if not store:
            return store
        victim, other = self.rng.choice(store), self.rng.choice(store)
        kind, name = self.rng.choice(list(self.actions))
        stranger = self.rng.choice([{"type": "Nobody", "id": "x"}, {**other["uid"], "id": "new"},
                                    {"type": kind, "id": name}, {"type": kind, "id": "new"}])
        part = victim[self.rng.choice(["attrs", "attrs", "tags"])]
        key = self.rng.choice([*part, "extra"])
        roll = self.rng.randrange(7)
        if roll == 0:
            part.pop(key, None)
        elif roll == 1:
            part[key] = self.value(self.rng.choice(["Bool", "Long", ("Set", "Long")]))
        elif roll == 2:
            part[key] = {"__entity": stranger}
        elif roll == 3:
            victim["parents"].append(self.rng.choice([stranger, other["uid"]]))
        elif roll == 4:
            victim["parents"].append(other["uid"])
            other["parents"].append(victim["uid"])
        elif roll == 5:
            store = [each for each in store if each["uid"] != stranger]
            store.append({"uid": stranger, "attrs": {}, "parents": []})
        else:
            store += [self.action_entity(uid) for uid in self.some(self.actions, 1, 5)]
        return store

    def target(self):
        """An action, and a principal's and a resource's type that it applies to."""
        uid = self.rng.choice([uid for uid, each in self.actions.items() if each.principals])
        action = self.actions[uid]
        return uid, self.rng.choice(action.principals), self.rng.choice(action.resources)

    def request(self, target):
        uid, principal, resource = target
        return {"principal": self.uid(principal), "action": {"type": uid[0], "id": uid[1]},
                "resource": self.uid(resource),
                "context": self.value(("record", self.actions[uid].context))}
