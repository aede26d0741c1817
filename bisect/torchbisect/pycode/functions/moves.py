"""What to swap at once so that it can run in the other wheel.

A release apart, most changed functions depend on other changes. The names that only one version has show which.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from torchbisect.core.probe import Symbol
from torchbisect.pycode.functions.hunks import Hunk, by_definition, hunk_of, hunks, lending
from torchbisect.pycode.functions.swap import needs
from torchbisect.pycode.functions.usage import ORDINARY, PARTICULAR, CallShape, Names, Usage, names_in

Move = frozenset[Symbol]
"""Definitions, or hunks of them."""
# What needs more new definitions or more partners than this takes a whole redesign with it, and never runs.
MOST_NEEDS, MOST_PARTNERS = 40, 10
# A name that more executed functions have does not say which of them is called.
MOST_NAMESAKES = 2


@dataclass
class Moves:
    """For putting the donor's code into the base. `named` are the operators and other names that the script uses."""

    changed: Sequence[Symbol]
    donor: Usage
    base: Usage
    named: Collection[str] = ()

    def of(self, symbol: Symbol) -> tuple[Move | None, Move | None]:
        """The move to try first and the one to try later. One is the whole, and one its most telling hunks."""
        whole, telling = self.with_partners(symbol), self._telling(symbol)
        if not telling or not whole:
            return whole or telling, None
        sizes = [len(each.ours) + len(each.theirs) for each in self._hunks(symbol)]
        weights = self.weights(symbol)
        share = sum(
            size for size, weight in zip(sizes, weights, strict=True) if weight == max(weights)
        ) / sum(sizes)
        return (whole, telling) if share > 0.5 else (telling, whole)

    def weights(self, symbol: Symbol) -> list[int]:
        """For each hunk, the most that one of its lines weighs in either version."""

        def weight(usage: Usage, span: range) -> int:
            most = max(usage.weights(symbol)[span.start : span.stop], default=0)
            definition = usage.code.get(symbol)
            text = b" ".join(definition.text.splitlines()[span.start : span.stop]) if definition else b""
            is_named = any(each.decode() in self.named for each in re.findall(rb"\w+", text))
            return PARTICULAR if most and is_named else most

        return [
            max(weight(self.base, each.ours), weight(self.donor, each.theirs)) for each in self._hunks(symbol)
        ]

    def supplying(self, name: str) -> list[Symbol]:
        """The changed definitions that only in the donor set this attribute."""
        return [
            each
            for each in self._shared
            if name in self.donor.names(each).attributes - self.base.names(each).attributes
        ]

    def holding(self, path: str, line: str) -> list[Symbol]:
        """The changed definitions that have this line in the base."""
        held = (
            (each, self.base.code.get(each)) for each in self._shared if each.path == path and line.strip()
        )
        return [each for each, ours in held if ours and line.strip().encode() in ours.text]

    def adds(self, hunk: Symbol, line: str) -> bool:
        """Whether the donor's side of this hunk has the line."""
        ((symbol, numbers),) = by_definition([hunk]).items()
        lines = theirs.text.splitlines() if (theirs := self.donor.code.get(symbol)) else []
        spans = (self._hunks(symbol)[number].theirs for number in numbers or ())
        return line.strip().encode() in {lines[at].strip() for span in spans for at in span} - {b""}

    def _hunks(self, symbol: Symbol) -> Sequence[Hunk]:
        return hunks(self.base.code.get(symbol), self.donor.code.get(symbol))

    def with_partners(self, symbol: Symbol) -> Move | None:
        found, waiting = {symbol}, [symbol]
        while waiting and len(found) <= 1 + MOST_PARTNERS:
            waiting += sorted(fresh := self._partners(waiting.pop()) - found)
            found |= fresh
        return None if waiting or not self._is_small(found) else frozenset(found)

    def _partners(self, symbol: Symbol) -> set[Symbol]:
        """The changed definitions without which the donor's version of this one cannot run."""
        found = self._asking(self.base.names(symbol).offers, symbol) | self._old_callers(symbol)
        # The new functions that come along with it have their own needs.
        for each in (symbol, *needs([symbol], self.donor.code, self.base.code)):
            if each == symbol or each in self.donor.version.executed:
                found |= self._serving(self.donor.names(each), each)
        return found

    def _serving(self, names: Names, user: Symbol) -> set[Symbol]:
        """Those whose base version would fail these lines of the donor's."""
        called = {call.name for call in names.calls}
        callees = (each for each in self._shared if each.path == user.path or _called_as(each) in called)
        # A mode that is passed as a string is known only to the functions that test for it.
        modes = names.strings - self.base.names(user).strings
        tested = {
            each for each in callees if modes & self.donor.names(each).strings - self.base.names(each).strings
        }
        return tested | self._offering(names.asks, user) | self._miscalled(names.calls, self.base, self.donor)

    def _is_unique(self, symbol: Symbol) -> bool:
        return self._namesakes[_called_as(symbol)] <= MOST_NAMESAKES

    def _offering(self, names: set[str], user: Symbol) -> set[Symbol]:
        """Those that only in the donor offer one of these names, which the base or the user's class then lacks."""
        unknown, members = names - self.base.words, self._members(user)
        lacking = names.difference(*(self.base.names(each).attributes for each in members))
        found = {each for each in self._shared if unknown and unknown & self.donor.names(each).offers}
        return found | {
            each for each in members if each in self._shared and lacking & self.donor.names(each).attributes
        }

    def _asking(self, names: set[str], giver: Symbol) -> set[Symbol]:
        """Those that in the base ask for one of these names, which the donor or the giver's class no longer has."""
        unknown, members = names - self.donor.words, self._members(giver)
        dropped = names & self.base.names(giver).attributes
        dropped = dropped.difference(*(self.donor.names(each).attributes for each in members))
        found = {each for each in self._shared if unknown and unknown & self.base.names(each).asks}
        return found | {
            each for each in members if each in self._shared and dropped & self.base.names(each).asks
        }

    def _members(self, symbol: Symbol) -> list[Symbol]:
        """The methods of its class, itself included."""
        owner, module = symbol.name.rpartition(".")[0], self.base.code.module(symbol.path)
        return [
            Symbol(symbol.path, each.name) for each in (module.members(owner) if owner and module else ())
        ]

    def _old_callers(self, symbol: Symbol) -> set[Symbol]:
        """Those whose calls the donor's version of this function does not take."""
        callers = self._shared if symbol in self._with_other_parameters.get(_called_as(symbol), ()) else ()
        return {
            each
            for each in callers
            if symbol in self._miscalled(self.base.names(each).calls, self.donor, self.base)
        }

    def _miscalled(self, calls: Iterable[CallShape], given: Usage, meant: Usage) -> set[Symbol]:
        """The functions whose `given` version does not take one of these calls, though the `meant` one does."""
        return {
            symbol
            for call in calls
            for symbol in self._with_other_parameters.get(call.name, ())
            if call.suits(meant.code.get(symbol)) and not call.suits(given.code.get(symbol))
        }

    def _telling(self, symbol: Symbol) -> Move | None:
        """Of the hunks that can run with no partner, those that weigh most."""
        ours, theirs, found = self.base.code.get(symbol), self.donor.code.get(symbol), self._hunks(symbol)
        if not ours or not theirs or len(found) < 2:
            return None
        weights, names = (
            self.weights(symbol),
            [(names_in(ours, each.ours), names_in(theirs, each.theirs)) for each in found],
        )
        one_sided = ours.variables ^ theirs.variables
        variables = [(old.variables | new.variables) & one_sided for old, new in names]
        parameters = set(ours.parameters) ^ set(theirs.parameters) if self._old_callers(symbol) else set()

        def fits(number: int) -> bool:
            old, new = names[number]
            partners = (self._serving(new, symbol) | self._asking(old.offers, symbol)) - {symbol}
            return not weights[number] or not (partners or variables[number] & parameters)

        # Hunks that share a variable which only one version has go together.
        groups: list[set[int]] = []
        for number in range(len(found)):
            linked = [each for each in groups if any(variables[number] & variables[other] for other in each)]
            groups = [*(each for each in groups if each not in linked), {number}.union(*linked)]
        fit = [(max(weights[number] for number in each), each) for each in groups if all(map(fits, each))]
        most = max([ORDINARY, *(weight for weight, _ in fit)])
        move = frozenset(hunk_of(symbol, number) for weight, each in fit if weight == most for number in each)
        return move if 0 < len(move) < len(found) and self._is_small(move) else None

    def _is_small(self, move: Collection[Symbol]) -> bool:
        donor = lending(move, self.donor.code, self.base.code)
        return len(needs(by_definition(move), donor, self.base.code)) <= MOST_NEEDS

    @cached_property
    def _shared(self) -> list[Symbol]:
        return [each for each in self.changed if self.base.code.get(each) and self.donor.code.get(each)]

    @cached_property
    def _namesakes(self) -> Counter[str]:
        executed = ((each, self.base.code.get(each)) for each in self.base.version.executed)
        return Counter(_called_as(each) for each, held in executed if held and held.kind == "function")

    @cached_property
    def _with_other_parameters(self) -> dict[str, list[Symbol]]:
        """By the name with which they are called."""
        found = defaultdict(list)
        for symbol in filter(self._is_unique, self._shared):
            ours, theirs = self.base.code.get(symbol), self.donor.code.get(symbol)
            if ours and theirs and ours.parameters != theirs.parameters:
                found[_called_as(symbol)].append(symbol)
        return dict(found)


def _called_as(symbol: Symbol) -> str:
    return symbol.name.removesuffix(".__init__").rpartition(".")[2]
