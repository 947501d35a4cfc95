"""Comparing an outcome with the normal one."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import takewhile
from operator import eq
from typing import Literal, NamedTuple, get_args

from hushkube.testing.explorer.fields import DELETING, is_secret
from hushkube.testing.explorer.normal import Field, Normal, contains, is_kept
from hushkube.testing.explorer.outcome import Group, Outcome
from hushkube.testing.explorer.relevance import ObjectKey

ProblemKind = Literal[
    "crashing", "restless", "remade", "stuck", "doubled", "left over", "missing", "different", "step", "check"
]
"""From the most telling to the least."""

NO_OBJECT = ObjectKey("", "", "")
MAX_VALUE = 80
_RANK = {kind: rank for rank, kind in enumerate(get_args(ProblemKind))}
_WORD = re.compile(r"""[^\s"',{}\[\]]+""")


class Problem(NamedTuple):
    """One way in which a run is wrong."""

    kind: ProblemKind
    text: str
    key: ObjectKey = NO_OBJECT
    path: str = ""

    @property
    def field(self) -> Field:
        return self.key, self.path


def in_order(problems: Collection[Problem]) -> list[Problem]:
    """A status follows from the rest, so it comes last."""
    return sorted(problems, key=lambda each: (_RANK[each.kind], each.path.startswith("status"), each.key, each.path))


def judge(normal: Normal, step: int, actual: Outcome, may_be_missing: Mapping[ObjectKey, int]) -> list[Problem]:
    """What built-in controllers have made is mentioned only if nothing else is wrong."""
    runs = normal.outcomes[step]
    expected = runs[0]
    own: list[Problem] = []
    derived: list[Problem] = []
    for key in expected.groups.keys() | actual.groups.keys():
        group = actual.groups.get(key) or expected.groups[key]
        problems = derived if group.is_derived else own
        surplus = actual.count(key) - expected.count(key)
        if surplus > 0:
            problems.append(_surplus(key, group, expected.count(key)))
        elif surplus < -may_be_missing.get(key, 0):
            problems.append(_shortage(key, actual.count(key), expected.count(key)))
        elif surplus == 0 and (group.is_touched or expected.groups[key].is_touched):
            problems += _field_problems(normal, key, [run.groups[key] for run in runs], group)
        if (
            actual.count(key)
            and expected.count(key)
            and all(actual.deletions[key] > run.deletions[key] for run in runs)
        ):
            own.append(Problem("remade", f"{key} was deleted and made again, where the normal run kept it", key))
    for secret, holder in normal.shared_secrets(step):
        if actual.count(secret[0]) == actual.count(holder[0]) == 1 and not contains(actual, holder, secret):
            text = f"{holder[0]}: {holder[1]} no longer has the value of {secret[1]} in {secret[0]}"
            own.append(Problem("different", text, *holder))
    return in_order(own or derived)


def replaced_secrets(normal: Normal, first: int, before: Outcome, last: int, after: Outcome) -> Iterator[Problem]:
    """Any password will do, but not a new one in place of one that may be in use."""
    for key, path in normal.kept_secrets(first, last):
        if before.count(key) == after.count(key) > 0 and not is_kept(before, after, (key, path)):
            yield Problem("different", f"{key}: {path} has a new random value, where the normal run kept it", key, path)


def _surplus(key: ObjectKey, group: Group, expected: int) -> Problem:
    if group.deleting:
        return _stuck(key, group)
    if expected:
        return Problem("doubled", f"there are {len(group.objects)} of {key}, and should be {expected}", key)
    return Problem("left over", f"{key} is left over", key)


def _shortage(key: ObjectKey, actual: int, expected: int) -> Problem:
    text = f"there are only {actual} of {key}, and should be {expected}" if actual else f"{key} is missing"
    return Problem("missing", text, key)


def _stuck(key: ObjectKey, group: Group) -> Problem:
    finalizers = ", ".join(group.deleting[0]["metadata"].get("finalizers", ()))
    return Problem("stuck", f"{key} is stuck in its deletion" + (f", held by {finalizers}" if finalizers else ""), key)


def _field_problems(normal: Normal, key: ObjectKey, runs: Sequence[Group], actual: Group) -> Iterator[Problem]:
    for path in runs[0].fields.keys() | actual.fields.keys():
        expected = runs[0].fields.get(path, [])
        found = actual.fields.get(path, [])
        if found == expected or (key, path) in normal.optional:
            continue
        if (key, path) in normal.by_chance and _fits(found, [run.fields.get(path, []) for run in runs]):
            continue
        if path == DELETING and found:
            yield _stuck(key, actual)
        else:
            yield Problem("different", f"{key}: {path} {_contrast(key, path, found, expected)}", key, path)


def _fits(found: Sequence[str], samples: Sequence[Sequence[str]]) -> bool:
    """For a field that differs by chance. In a text of several words, those that never differed must still be there."""
    if len(found) != len(samples[0]):
        return False
    if len(found) != 1:
        return True
    words = [_WORD.findall(sample[0]) for sample in samples]
    if len({len(each) for each in words}) > 1:
        return True
    columns = [set(column) for column in zip(*words, strict=True)]
    if all(len(column) != len(samples) for column in columns):
        return True  # it takes one of a few values, and may take another
    steady = Counter(word for column in columns if len(column) == 1 for word in column)
    return steady <= Counter(_WORD.findall(found[0]))


def _contrast(key: ObjectKey, path: str, found: Sequence[str], expected: Sequence[str]) -> str:
    if is_secret(key.resource, path):
        found = [*map(_digest, found)]
        expected = [*map(_digest, expected)]
    texts = [", ".join(map(repr, values)) for values in (found, expected)]
    common = sum(1 for _ in takewhile(bool, map(eq, *texts)))
    start = common - MAX_VALUE // 2 if max(map(len, texts)) > MAX_VALUE else 0
    actual_text, expected_text = (_excerpt(text, max(start, 0)) or "absent" for text in texts)
    return f"is {actual_text}, and should be {expected_text}"


def _digest(value: str) -> str:
    return f"<a secret with the hash {hashlib.sha256(value.encode()).hexdigest()[:6]}>"


def _excerpt(text: str, start: int) -> str:
    before = "..." if start else ""
    after = "..." if len(text) > start + MAX_VALUE else ""
    return before + text[start : start + MAX_VALUE] + after
