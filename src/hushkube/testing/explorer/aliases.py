"""Spelling what differs from run to run in a way that does not: UIDs, times, addresses and random names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from hushkube.api.objects import Object, dig, labels_of
from hushkube.testing.explorer.relevance import ObjectKey

TIME = "<time>"
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z| ?[-+]\d\d:?\d\d(?: [A-Z]{3,4})?)?")
_GENERATED_LENGTH = 5
_SHORTEST_RANDOM_WORD = 4
"""A shorter random word is replaced in its own name only, since elsewhere it could be anything."""
_UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_EPOCH = re.compile(r"(?<![\w.])[12]\d{9}(?:\.\d+|\d{3}|\d{6}|\d{9})?(?!\w)")
_TIME_IN_NAME = re.compile(r"(?<!\d)(?:[12]\d{9}(?:\d{3})?|20\d{6}[-t]?\d{6})(?!\d)")
"""Runs that are made at once can share it, so it would not be seen to differ."""
_HASH_LABELS = ("pod-template-hash", "controller-revision-hash")
_EPOCH_SPAN = 2 * 366 * 86400
_ADDRESS = re.compile(r"\d+\.\d+\.\d+\.\d+")
_NODE = re.compile(r"\bnode-\d+\b")
_WORD = re.compile(r"([a-zA-Z0-9]+)")


class NamePatterns(NamedTuple):
    """What the undisturbed runs have shown of the names that an operator makes up."""

    steady: frozenset[tuple[str, str]] = frozenset()
    """Each resource and name that is no random one."""
    patterns: Mapping[str, Collection[str]] = {}
    """By resource, as in `blog-*`, where a star is one word."""


def learn_patterns(runs: Sequence[Iterable[tuple[ObjectKey, Object]]]) -> NamePatterns:
    """Given all the objects that each run has had. A word of a name is random if no other run has it in any name."""
    names = []
    for run in map(list, runs):
        aliases = Aliases(run, (), NamePatterns(), 0)
        names.append({(key.resource, aliases.name(key.name)) for key, _ in run})
    runs_by_word = Counter(word for run in names for word in {w for _, name in run for w in _WORD.findall(name)})
    steady = set()
    patterns: dict[str, set[str]] = {}
    for resource, name in set().union(*names):
        pattern = _WORD.sub(lambda word: "*" if runs_by_word[word[0]] == 1 else word[0], name)
        if pattern == name:
            steady.add((resource, name))
        else:
            patterns.setdefault(resource, set()).add(pattern)
    return NamePatterns(frozenset(steady), patterns)


class Aliases:
    """The spellings for one state of one run."""

    def __init__(
        self,
        live: Sequence[tuple[ObjectKey, Object]],
        deleted: Sequence[tuple[ObjectKey, Object]],
        known: NamePatterns,
        now: float,
    ) -> None:
        self._now = now
        self._words: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._times: set[str] = set()
        everything = [*deleted, *live]
        for key, obj in everything:
            self._note_generated(obj["metadata"])
            self._note_hashes(obj)
            self._times.update(_TIME_IN_NAME.findall(key.name))
        for key, _ in everything:
            if key.resource in known.patterns and (key.resource, self.name(key.name)) not in known.steady:
                self._note_made_up(key.name, known.patterns[key.resource])
        self._uids = {obj["metadata"]["uid"]: f"<uid of the deleted {self.key(key)}>" for key, obj in deleted}
        self._uids |= {obj["metadata"]["uid"]: f"<uid of {self.key(key)}>" for key, obj in live}
        self._addresses = {_address_of(key, obj): f"<address of {self.key(key)}>" for key, obj in everything}

    def key(self, key: ObjectKey) -> ObjectKey:
        return ObjectKey(key.resource, self.name(key.namespace), self.name(key.name))

    def name(self, name: str) -> str:
        return self._names.get(name) or self._without_random_words(_UID.sub("*", name))

    def path(self, path: str) -> str:
        return _UID.sub("<uid>", self.text(path))

    def text(self, text: str) -> str:
        """A UUID that is no object's stays: it may be a user's setting, or a password."""
        text = _UID.sub(lambda uid: self._uids.get(uid[0], uid[0]), text)
        text = ISO_TIME.sub(TIME, text)
        text = _EPOCH.sub(lambda epoch: TIME if abs(int(epoch[0][:10]) - self._now) < _EPOCH_SPAN else epoch[0], text)
        text = _ADDRESS.sub(lambda address: self._addresses.get(address[0], address[0]), text)
        return self._without_random_words(_NODE.sub("node-*", text))

    def _without_random_words(self, text: str) -> str:
        if self._times:
            text = _TIME_IN_NAME.sub(lambda time: "*" if time[0] in self._times else time[0], text)
        return _WORD.sub(lambda word: self._words.get(word[0], word[0]), text) if self._words else text

    def _note_generated(self, metadata: Object) -> None:
        """The pods of a StatefulSet have a `generateName` too, but their names are not made from it."""
        prefix = metadata.get("generateName", "")[:58]
        name = metadata["name"]
        if prefix and name[:-_GENERATED_LENGTH] == prefix:
            word = _WORD.findall(name)[-1]
            self._words[word] = word[:-_GENERATED_LENGTH] + "*"

    def _note_hashes(self, obj: Object) -> None:
        """A template's hash changes with any time or UID in it. The template itself is compared."""
        for label in _HASH_LABELS:
            word = labels_of(obj).get(label, "").rpartition("-")[2]
            if len(word) >= _SHORTEST_RANDOM_WORD:
                self._words[word] = "*"

    def _note_made_up(self, name: str, patterns: Collection[str]) -> None:
        for pattern in sorted(patterns, key=lambda pattern: (pattern.count("*"), pattern)):
            found = re.fullmatch(re.escape(pattern).replace(r"\*", r"([a-zA-Z0-9*]+)"), self.name(name))
            if found:
                self._names[name] = pattern
                self._words |= {word: "*" for word in found.groups() if len(word) >= _SHORTEST_RANDOM_WORD}
                return


def _address_of(key: ObjectKey, obj: Object) -> str | None:
    paths = {"pods": ("status", "podIP"), "services": ("spec", "clusterIP")}
    address: str | None = dig(obj, *paths[key.resource]) if key.resource in paths else None
    return address
