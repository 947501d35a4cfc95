"""Keeps a table in the kernel as it is wanted, by writing only what has changed."""

from __future__ import annotations

import itertools
import socket
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hushkube.node.network.nftables.expressions import go_to
from hushkube.node.network.nftables.messages import IPV4, Hook, SetType, TableMessages, commit, table_names

ELEMENTS_AT_ONCE = 500
"""The list in one request may have 64 KiB."""


class Element(NamedTuple):
    """A member of a set or, with a value, of a map."""

    set: str
    key: bytes
    value: bytes = b""


class Chain(NamedTuple):
    """Rules, and the places at which they run. A chain keeps its places for as long as its table lasts."""

    hooks: Sequence[Hook]
    rules: Sequence[bytes]


class Table:
    """The wanted content of one table, and what of it the kernel has yet to hear.

    A table outlives its agent. So the first `write` builds a whole one under a new number, and only then removes the
    earlier ones: there is no moment without rules. The same happens after a `write` that failed.
    """

    def __init__(self, netfilter: socket.socket, name: str, family: int = IPV4) -> None:
        self._netfilter = netfilter
        self._name = name
        self._family = family
        self.sets: Mapping[str, SetType] = {}
        self.chains: Mapping[str, Chain] = {}
        """Replace these two to change them. A chain can be emptied, but not taken away."""
        self._owned: dict[Hashable, Collection[Element]] = {}
        self._owners: Counter[Element] = Counter()
        self._added: set[Element] = set()
        self._removed: set[Element] = set()
        self._messages: TableMessages | None = None  # None while the kernel's content is not known
        self._written_sets: Mapping[str, SetType] = {}
        self._written_chains: dict[str, tuple[str, Chain]] = {}
        self._numbers = itertools.count()

    def put(self, owner: Hashable, elements: Collection[Element]) -> None:
        """Replace those of one owner. An element is wanted for as long as any owner has it."""
        for element in elements:
            self._owners[element] += 1
            if self._owners[element] == 1:
                _note(element, self._added, unless_in=self._removed)
        for element in self._owned.pop(owner, ()):
            self._owners[element] -= 1
            if not self._owners[element]:
                del self._owners[element]
                _note(element, self._removed, unless_in=self._added)
        if elements:
            self._owned[owner] = elements

    def write(self) -> None:
        """Raises OSError."""
        messages = self._messages
        self._messages = None
        if messages is None:
            earlier = self._tables_in_kernel()
            messages = TableMessages(f"{self._name}-{max(earlier, default=0) + 1}", self._family)
            self._written_sets = {}
            self._written_chains = {}
            self._added = set(self._owners)
            self._removed = set()
            steps = [
                messages.new_table(),
                *self._changes(messages),
                *(each.delete_table() for each in earlier.values()),
            ]
        else:
            steps = list(self._changes(messages))
        commit(self._netfilter, steps)
        self._messages = messages

    def delete(self) -> None:
        """Also what an earlier agent has left. Raises OSError."""
        self._messages = None
        commit(self._netfilter, [each.delete_table() for each in self._tables_in_kernel().values()])

    def _tables_in_kernel(self) -> dict[int, TableMessages]:
        tables = {}
        for name in table_names(self._netfilter, self._family):
            stem, _, number = name.rpartition("-")
            if stem == self._name and number.isdecimal():
                tables[int(number)] = TableMessages(name, self._family)
        return tables

    def _changes(self, messages: TableMessages) -> Iterator[bytes]:
        """What is new comes before the rules that use it, and what is old goes after them."""
        has_other_sets = self.sets is not self._written_sets
        if has_other_sets:
            yield from (messages.new_set(name, self.sets[name]) for name in self.sets.keys() - self._written_sets)
        removed = {(each.set, each.key): each for each in self._removed if each.set in self.sets}
        added = []
        for element in self._added:
            if removed.pop((element.set, element.key), None):
                pair = [(element.key, element.value)]
                yield messages.delete_elements(element.set, pair) + messages.new_elements(element.set, pair)
            else:
                added.append(element)
        yield from _by_set(added, messages.new_elements)
        yield from self._chain_changes(messages)
        yield from _by_set(removed.values(), messages.delete_elements)
        if has_other_sets:
            yield from map(messages.delete_set, self._written_sets.keys() - self.sets)
        self._written_sets = self.sets
        self._added = set()
        self._removed = set()

    def _chain_changes(self, messages: TableMessages) -> Iterator[bytes]:
        """Rules at the end are appended. Any other change goes into a new chain, since it may need several batches.

        All hooks are then led there in one step.
        """
        switches = []
        replaced = []
        for name, chain in self.chains.items():
            old_body, written = self._written_chains.get(name, ("", None))
            if chain is written:
                continue
            if written is not None and chain.rules[: len(written.rules)] == written.rules:
                yield from (messages.new_rule(old_body, rule) for rule in chain.rules[len(written.rules) :])
                self._written_chains[name] = old_body, chain
                continue
            body = f"{name}-{next(self._numbers)}"
            yield messages.new_chain(body)
            yield from (messages.new_rule(body, rule) for rule in chain.rules)
            for hook in chain.hooks:
                entry = f"{name}-hook-{hook.place}"
                switches.append(messages.empty_chain(entry) if old_body else messages.new_chain(entry, hook))
                switches.append(messages.new_rule(entry, go_to(body)))
            if old_body:
                replaced.append(messages.delete_chain(old_body))
            self._written_chains[name] = body, chain
        if switches:
            yield b"".join([*switches, *replaced])


def _note(element: Element, changes: set[Element], *, unless_in: set[Element]) -> None:
    if element in unless_in:
        unless_in.remove(element)
    else:
        changes.add(element)


def _by_set(elements: Iterable[Element], request: Callable[[str, list[tuple[bytes, bytes]]], bytes]) -> Iterator[bytes]:
    pairs = defaultdict(list)
    for element in elements:
        pairs[element.set].append((element.key, element.value))
    for name, listed in pairs.items():
        for start in range(0, len(listed), ELEMENTS_AT_ONCE):
            yield request(name, listed[start : start + ELEMENTS_AT_ONCE])
