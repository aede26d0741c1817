"""`prints` and `should_print`: a wrong result that is only printed."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import BeforeValidator

from torchbisect.core.probe import Run
from torchbisect.judge.check import Check, LiteralCheck
from torchbisect.judge.handlers import as_pass, look_alike
from torchbisect.judge.judgement import BAD, GOOD, Judgement, Signature, skip
from torchbisect.judge.obstacles import obstacle
from torchbisect.judge.tokens import Token, all_equal, equal, places, tokenize
from torchbisect.report.model import Stated

ANOTHER_RESULT = "it prints neither the reported result nor the expected one"
NO_OUTPUT = "it prints nothing to compare"
PARTLY_GONE = skip(
    "partly-gone", "it prints what the report calls wrong in fewer places, but still prints it"
)
_FLAG = re.compile(r"(?:tensor\()?(?:True|False|None)\)?")
_COMMON = re.compile(rf"{_FLAG.pattern}|(?:tensor\()?\d\.?0?\)?")
_MOST_SIDE_BY_SIDE = 50
LONGEST_VALUE = 500
_PIECE = re.compile(r"(?<![\w)])-?(?:\d+\.\d*|\.\d+|\d+)(?:[eE][-+]?\d+)?(?!\w)|\w+|\S")


def _as_printed(value: object) -> tuple[str, ...]:
    """TOML's own numbers and booleans stand for what Python prints of them."""
    values = value if isinstance(value, list | tuple) else [value]
    if not values or not all(isinstance(each, str | int | float) and str(each).strip() for each in values):
        raise ValueError("give the printed words or numbers as text, or a list of such texts")
    return tuple(map(str, values))


Printed = Annotated[tuple[str, ...], BeforeValidator(_as_printed)]


class PrintsCheck(LiteralCheck):
    prints: Printed
    """It fails if it prints all of these."""
    instead_of: Printed = ()
    """It passes if it prints one of these."""

    @classmethod
    def matching(cls, run: Run) -> Self | None:
        last = run.stdout.strip().rpartition("\n")[2]
        return (
            cls(prints=(last,))
            if not obstacle(run) and len(last) <= LONGEST_VALUE and tokenize(last)
            else None
        )

    def signature(self, run: Run) -> Signature:
        return Signature(description=f"the output {' '.join(' '.join(self.prints).split())[:300]}")

    def judge(self, run: Run, first: Signature) -> Judgement:
        if all(has_value(run.stdout, each) for each in self.prints):
            return _unless_asserted(run) or look_alike(first, run) or BAD
        if not run.stdout.strip():
            return obstacle(run) or skip("no-output", NO_OUTPUT)
        if self.instead_of and not any(has_value(run.stdout, each) for each in self.instead_of):
            return obstacle(run) or skip("another-result", ANOTHER_RESULT)
        return as_pass(first, run)


class ShouldPrintCheck(LiteralCheck):
    should_print: Printed

    def signature(self, run: Run) -> Signature:
        return Signature(description=f"the output {' '.join(run.stdout.split())[:300]}")

    def judge(self, run: Run, first: Signature) -> Judgement:
        if (passed := as_pass(first, run)) != GOOD:
            return passed
        if not run.stdout.strip():
            return skip("no-output", NO_OUTPUT)
        return GOOD if any(has_value(run.stdout, each) for each in self.should_print) else BAD


def has_value(output: str, value: str) -> bool:
    """Whether it stands there as it is written, apart from spacing, and not as a part of a word, number or list."""
    wanted, printed = (f" {' '.join(_PIECE.findall(text))} " for text in (value, output))
    nested = r"(?<! \[)" if wanted.startswith(" [") else ""
    return bool(re.search(nested + re.escape(wanted), printed))


def check_of(actual: Sequence[Stated], expected: Sequence[Stated]) -> Check | None:
    wrong, right = (tuple(each.text for each in side if tokenize(each.text)) for side in (actual, expected))
    if wrong := tuple(each for each in wrong if each not in right):
        return PrintsCheck.model_construct(prints=wrong, instead_of=right)
    return ShouldPrintCheck(should_print=right) if right else None


def _unless_asserted(run: Run) -> Judgement | None:
    """A script may print a wrong value and then trip its own `assert` on it."""
    return None if [each.type for each in run.raised] == ["AssertionError"] else obstacle(run)


class Prints(Signature):
    """With nothing `expected`, good only means different, and the findings show a change and not a fault."""

    reference: str
    actual: tuple[Stated, ...] = ()
    expected: tuple[Stated, ...] = ()
    unsteady: frozenset[tuple[int, int]] = frozenset()
    """The places of values that differ between two runs of one environment, such as timings."""
    good_reference: str | None = None
    """With nothing expected: what a version that is said to work prints."""
    trusts_good: bool = False

    def compare(self, runs: Sequence[Run]) -> Judgement:
        if blocked := obstacle(runs[-1]):
            return blocked
        found = self._by_output(runs[-1].stdout)
        if found == BAD:
            return look_alike(self, runs[-1]) or BAD
        passed = as_pass(self, runs[-1])
        # A report that misses an exception expects the very output that the script's handler gives.
        intended = found == GOOD and self.expected and passed.code == "caught-something-new"
        return found if passed == GOOD or intended else passed

    def written(self) -> Check | None:
        def whole(output: str | None) -> list[Stated]:
            is_quotable = output and not self.unsteady and len(output) <= LONGEST_VALUE
            return [Stated(text=output.strip())] if output and is_quotable else []

        # A report's values are matched loosely, and a written check would not find them in that way.
        is_literal = self.actual and all(has_value(self.reference, each.text) for each in self.actual)
        return check_of(
            self.actual if is_literal else whole(self.reference), whole(self.good_reference) or self.expected
        )

    def alone(self, run: Run) -> Judgement:
        reason = "one run has no other output to compare with"
        return skip("not-compared", reason) if self.needs_comparison else BAD

    def _by_output(self, output: str) -> Judgement:
        # Exact readings go first, or a fault smaller than the tolerance would look like its own cure.
        for tolerant in (False, True):
            if self._same(output, self.reference, tolerant):
                return BAD
            if self.good_reference is not None and self._same(output, self.good_reference, tolerant):
                return GOOD
            if self._as_expected(output, tolerant):
                return PARTLY_GONE if self._is_partly_gone(output) else GOOD
        if self.actual and all(shows(stated, output, self._dtypes) for stated in self.actual):
            # The one that went may have been the wrong one, and those that stay may be right.
            is_unclear = any(
                _COMMON.fullmatch(each.text) and self._is_rarer(each, output) for each in self.actual
            )
            return PARTLY_GONE if is_unclear else BAD
        if not output.strip():
            return skip("no-output", NO_OUTPUT)
        if self.expected or self.good_reference is not None:
            return skip("another-result", ANOTHER_RESULT)
        return PARTLY_GONE if self._is_partly_gone(output) else GOOD

    def steadied(self, again: Run) -> "Prints":
        """This signature, less what a second run prints differently while it is just as wrong."""
        result = self.judge([again]).result
        if obstacle(again) or (self.actual and result != "bad") or (self.expected and result == "good"):
            return self
        second = {token.place: token.text for token in tokenize(again.stdout, dtypes=self._dtypes)}
        first = tokenize(self.reference, dtypes=self._dtypes)
        return self.but(
            unsteady=frozenset(each.place for each in first if second.get(each.place) != each.text)
        )

    @property
    def needs_comparison(self) -> bool:
        return not (self.actual or self.expected)

    @property
    def knows_a_pass(self) -> bool:
        return bool(self.expected) or self.good_reference is not None

    @property
    def has_steady_output(self) -> bool:
        printed = tokenize(self.reference)
        steady = self._steady(self.reference)
        return (
            any(each.is_value for each in steady) if any(each.is_value for each in printed) else bool(steady)
        )

    @property
    def _dtypes(self) -> bool:
        return turns_on_dtype(self.actual, self.expected)

    def _steady(self, output: str) -> list[Token]:
        return [token for token in tokenize(output, dtypes=self._dtypes) if token.place not in self.unsteady]

    def _same(self, output: str, reference: str, tolerant: bool) -> bool:
        return all_equal(self._steady(output), self._steady(reference), tolerant=tolerant)

    def _as_expected(self, output: str, tolerant: bool) -> bool:
        still_wrong = [
            stated for stated in self.actual if shows(stated, output, self._dtypes, tolerant=False)
        ]
        if self.actual and len(still_wrong) == len(self.actual) and not self._occurs_less(output):
            return False
        return any(self._in_what_changed(stated, output, tolerant) for stated in self.expected)

    def _is_partly_gone(self, output: str) -> bool:
        """Whether a value that the report calls wrong is left, though the output has changed for the better."""

        def is_left(value: Stated) -> bool:
            is_right_too = any(shows(value, each.text, self._dtypes) for each in self.expected)
            return shows(value, output, self._dtypes, tolerant=False) and not is_right_too

        for stated in self.actual:
            lines = Counter(stated.text.split("\n"))
            # With nothing expected, a mixture of values does not tell which of them is wrong.
            for text, count in lines.items() if self.expected or len(lines) == 1 else ():
                value = stated.but(text=text)
                if (count > 1 or _FLAG.fullmatch(text)) and is_left(value) and self._is_rarer(value, output):
                    return True
        in_pairs = len(self.actual) == len(self.expected) > 1
        return in_pairs and any(
            is_left(wrong) and not shows(right, output, self._dtypes)
            for wrong, right in zip(self.actual, self.expected, strict=True)
        )

    def _occurs_less(self, output: str) -> bool:
        """A short wrong value such as 0 may also be printed, rightly, somewhere else."""
        return any(
            self._is_rarer(stated, output)
            or any(shows(stated, expected.text, self._dtypes) for expected in self.expected)
            for stated in self.actual
        )

    def _is_rarer(self, stated: Stated, output: str) -> bool:
        now, before = (len(_places(stated, each, self._dtypes, False)) for each in (output, self.reference))
        return now < before

    def _in_what_changed(self, stated: Stated, output: str, tolerant: bool) -> bool:
        """The expected values must stand where the output changed: the wrong output may hold them too."""
        wanted, tokens = _comparable(stated, output, self._dtypes)
        before = _comparable(stated, self.reference, self._dtypes)[1]
        found = _places(stated, output, self._dtypes, tolerant)
        if len(tokens) != len(before):
            return len(found) > len(_places(stated, self.reference, self._dtypes, tolerant))
        changed = [
            at
            for at, token in enumerate(tokens)
            if token.place not in self.unsteady and not equal(token, before[at], tolerant=False)
        ]
        if any(at in place for place in found for at in changed):
            return True
        # A sentence gives the values without the labels and counters printed between them.
        return stated.place == "anywhere" and all_equal(
            wanted, [tokens[at] for at in changed], tolerant=tolerant
        )


def turns_on_dtype(actual: Sequence[Stated], expected: Sequence[Stated]) -> bool:
    """Whether a tensor's printed dtype is all that tells the wrong result from the right one."""
    return any(
        "dtype" in wrong.text + right.text
        and all_equal(tokenize(wrong.text), tokenize(right.text), tolerant=False)
        for wrong in actual
        for right in expected
    )


def shows(stated: Stated, output: str, dtypes: bool = False, *, tolerant: bool = True) -> bool:
    return bool(_places(stated, output, dtypes, tolerant))


def now_agrees(actual: Sequence[Stated], output: str) -> bool:
    """Whether the report sets results side by side, and the odd ones are now printed like the others."""
    wanted, lines = (
        [tokens for line in text.split("\n") if (tokens := tokenize(line))]
        for text in ("\n".join(each.text for each in actual), output)
    )
    if len(wanted) != len(lines) or len(lines) > _MOST_SIDE_BY_SIDE:
        return False
    same = [all_equal(one, other, tolerant=True) for one, other in zip(wanted, lines, strict=True)]
    kept = [line for line, is_same in zip(lines, same, strict=True) if is_same]
    return not all(same) and all(any(all_equal(line, each, tolerant=True) for each in kept) for line in lines)


def contradicts(shown: Sequence[Stated], unshown: Sequence[Stated], output: str) -> bool:
    """Whether, beside the statements that the output bears out, it has other numbers for one that it does not."""
    rest = "\n".join(line for line in output.split("\n") if not any(shows(each, line) for each in shown))
    one_liners = all("\n" not in each.text for each in shown)
    return one_liners and any(same_but_for_numbers(each, rest) for each in unshown)


def shows_scattered(stated: Stated, output: str) -> bool:
    """The stated values appear in order, with others between them."""
    wanted, tokens = _comparable(stated, output, False)
    rest = iter(tokens)
    return len(wanted) > 1 and all(
        any(equal(want, token, tolerant=True) for token in rest) for want in wanted
    )


def same_but_for_numbers(stated: Stated, output: str) -> bool:
    """All that can agree when the reporter's input was random."""

    def outline(text: str) -> list[Token]:
        return [Token("#") if any(map(str.isdigit, each.text)) else each for each in tokenize(text)]

    return bool(places(outline(stated.text), outline(output), tolerant=False))


def _comparable(stated: Stated, output: str, dtypes: bool) -> tuple[list[Token], list[Token]]:
    """Values alone where the statement is only values, since people leave the labels out."""
    wanted, tokens = tokenize(stated.text, dtypes=dtypes), tokenize(output, dtypes=dtypes)
    if all(token.is_value for token in wanted):
        return wanted, [token for token in tokens if token.is_value]
    printed_words = {token.text for token in tokens}
    if any(token.is_value for token in wanted) and not any(
        token.text in printed_words for token in wanted if not token.is_value
    ):
        return [token for token in wanted if token.is_value], [token for token in tokens if token.is_value]
    return wanted, tokens


def _places(stated: Stated, output: str, dtypes: bool, tolerant: bool) -> list[range]:
    wanted, tokens = _comparable(stated, output, dtypes)
    found = places(wanted, tokens, tolerant=tolerant)
    if stated.place == "first":
        return [place for place in found if place.start == 0]
    if stated.place == "last":
        return [place for place in found if place.stop == len(tokens)]
    return found
