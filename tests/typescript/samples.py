"""Random types, each with a way to make values of it, and random damage to values."""

import json
from collections.abc import Callable
from dataclasses import dataclass

KEYS = ("a", "b", "kind", "two words", "é", "7")
SCALARS = (None, True, False, 0, 1, -2.5, "", "a", "b", "id-1", "id-x", "A1", "1px")


@dataclass(frozen=True)
class TypeSample:
    text: str
    make: Callable[[int], object]
    """Takes how often it may still recurse."""


class RandomTypes:
    """All types may refer to `Self`, where a value can do without it."""

    def __init__(self, random):
        self.random = random

    def root(self):
        self._root = self.random.choice([self.structure, self.structure, self.union])(3)
        return self._root

    def any(self, depth):
        return self.random.choice([self.leaf, self.structure, self.union] if depth > 0 else [self.leaf])(depth)

    def leaf(self, _):
        choice, literal = self.random.choice, self.random.choice(SCALARS)
        text, values = choice(
            [
                ("string", ["", "a", "😀"]),
                ("number", [0, -1, 2.5, 1e21]),
                ("boolean", [True, False]),
                (json.dumps(literal), [literal]),
                (json.dumps(literal), [literal]),
                ("`id-${number}`", ["id-1", "id--2.5", "id-1e3"]),
                ("`${string}-${'x' | 1}`", ["-x", "id-1", "a-b-x"]),
                ("`${number}${'px' | 'em'}`", ["1px", "0.5em"]),
                ("Uppercase<string>", ["", "A1"]),
            ]
        )
        return TypeSample(f"({text})", lambda _: choice(values))

    def union(self, depth):
        members = [self.any(depth - 1) for _ in range(self.random.randint(2, 3))]
        return self._either(members)

    def _either(self, members):
        return TypeSample(
            f"({' | '.join(one.text for one in members)})", lambda fuel: self.random.choice(members).make(fuel)
        )

    def structure(self, depth):
        kinds = [self.object, self.object, self.array, self.tuple, self.record, self.intersection, self.tagged]
        return self.random.choice(kinds)(depth)

    def _avoidable(self, depth):
        return (
            TypeSample("Self", lambda fuel: self._root.make(fuel - 1))
            if self.random.random() < 0.25
            else self.any(depth - 1)
        )

    def _some(self, item, fuel):
        return [item.make(fuel) for _ in range(self.random.randint(0, 2 if fuel > 0 else 0))]

    def object(self, depth, keys=KEYS, **fixed):
        fields = {
            key: (TypeSample(json.dumps(value), lambda _, value=value: value), False) for key, value in fixed.items()
        }
        for key in self.random.sample(keys, self.random.randint(1, 2)):
            optional = self.random.random() < 0.4
            fields[key] = (self._avoidable(depth) if optional else self.any(depth - 1), optional)

        def make(fuel):
            present = [
                key for key, (_, optional) in fields.items() if not optional or fuel * self.random.random() > 0.5
            ]
            return {key: fields[key][0].make(fuel) for key in present}

        text = ", ".join(f"{json.dumps(key)}{'?' * optional}: {one.text}" for key, (one, optional) in fields.items())
        return TypeSample(f"{{ {text} }}", make)

    def tagged(self, depth):
        return self._either([self.object(depth, KEYS[:2], kind=tag) for tag in self.random.sample(["a", "b", 1], 2)])

    def intersection(self, depth):
        left, right = self.object(depth, KEYS[:3]), self.object(depth, KEYS[3:])
        return TypeSample(f"({left.text} & {right.text})", lambda fuel: left.make(fuel) | right.make(fuel))

    def array(self, depth):
        item = self._avoidable(depth)
        return TypeSample(
            f"({self.random.choice(['', 'readonly '])}{item.text}[])", lambda fuel: self._some(item, fuel)
        )

    def tuple(self, depth):
        first, middle, last = (self.any(depth - 1) for _ in range(3))
        text, make = self.random.choice(
            [
                (f"{first.text}, {last.text}", lambda fuel: [last.make(fuel)]),
                (f"{first.text}, {last.text}?", lambda fuel: self._some(last, fuel)[:1]),
                (f"{first.text}, ...{middle.text}[]", lambda fuel: self._some(middle, fuel)),
                (
                    f"{first.text}, ...{middle.text}[], {last.text}",
                    lambda fuel: [*self._some(middle, fuel), last.make(fuel)],
                ),
            ]
        )
        return TypeSample(f"[{text}]", lambda fuel: [first.make(fuel), *make(fuel)])

    def record(self, depth):
        if self.random.random() < 0.3:
            item = self.any(depth - 1)
            return TypeSample(f"Record<'a' | 'b', {item.text}>", lambda fuel: {key: item.make(fuel) for key in "ab"})
        item = self._avoidable(depth)
        key, names = self.random.choice([("string", KEYS), ("number", ["1", "2.5"]), ("`x-${string}`", ["x-", "x-a"])])
        # To the compiler, strings and arrays have number keys too. To us, an object type means an object.
        return TypeSample(
            f"{{ [key: {key}]: {item.text}{', length?: never' * (key == 'number')} }}",
            lambda fuel: dict(zip(names, self._some(item, fuel), strict=False)),
        )


def damaged(value, random):
    """The value with one thing in it replaced, added or taken away."""
    junk = random.choice([*SCALARS, [], {}, [1], {"a": "a"}])
    if not isinstance(value, list | dict) or random.random() < 0.1:
        return junk
    copy = value.copy()
    places = list(copy if isinstance(copy, dict) else range(len(copy)))
    if not places or random.random() < 0.2:
        return [*copy, junk] if isinstance(copy, list) else {**copy, random.choice(KEYS): junk}
    place = random.choice(places)
    if random.random() < 0.2:
        del copy[place]
    else:
        copy[place] = damaged(copy[place], random)
    return copy
