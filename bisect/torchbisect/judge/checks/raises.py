"""`raises`: an exception ends the run."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import AfterValidator, StrictBool

from torchbisect.core.probe import Run
from torchbisect.core.values import Raised
from torchbisect.judge.check import Check, LiteralCheck, Text, holds
from torchbisect.judge.exceptions import absent_api
from torchbisect.judge.handlers import as_pass
from torchbisect.judge.judgement import BAD, Judgement, Signature, skip
from torchbisect.judge.messages import quotable
from torchbisect.judge.obstacles import lacking, other_failure
from torchbisect.judge.worded import Worded
from torchbisect.judge.wording import root_summary, same_failure, unwrapped


def _class_name(text: str) -> str:
    """Runs record a class without its module."""
    if not all(part.isidentifier() for part in text.split(".")):
        raise ValueError("give the name of one exception class, and put its text in `message`")
    return text.rpartition(".")[2]


ExceptionName = Annotated[Text, AfterValidator(_class_name)]


def is_named(chain: tuple[Raised, ...], name: str, message: str) -> bool:
    """A worker or a compiler passes an error on inside a wrapper's message, and that counts too."""
    return any(each.type == name and holds(each.message, message) for each in unwrapped(chain[:1]))


class RaisesCheck(LiteralCheck):
    raises: ExceptionName
    message: str = ""
    caught: StrictBool = False
    """It also counts if the script catches it."""

    @classmethod
    def of(cls, error: Raised, *, caught: bool = False) -> Self:
        root = unwrapped((error,))[-1]
        return cls(
            raises=root.type if root.type.isidentifier() else "Exception",
            message=quotable(root.message),
            caught=caught,
        )

    @classmethod
    def matching(cls, run: Run) -> Self | None:
        return cls.of(run.raised[0]) if run.raised else None

    @property
    def error(self) -> Raised:
        return Raised(type=self.raises, message=self.message)

    def signature(self, run: Run) -> Signature:
        chain = self._chain_in(run)
        return Raises.of(chain) if chain else Signature(description="")

    def judge(self, run: Run, first: Signature) -> Judgement:
        if not (chain := self._chain_in(run)):
            return as_pass(first, run)
        # A type alone also fits a version that merely lacks an API or a file, which is another failure.
        if isinstance(first, Raises) and not self.message and _lack(chain) != _lack(first.chain):
            return other_failure(chain)
        return BAD

    def _chain_in(self, run: Run) -> tuple[Raised, ...]:
        chains = (run.raised, *((each,) for each in run.caught if self.caught))
        return next((each for each in chains if is_named(each, self.raises, self.message)), ())


def _lack(chain: tuple[Raised, ...]) -> str | None:
    return absent_api(chain[0]) or (lack.code if (lack := lacking(chain)) else None)


class Raises(Worded):
    chain: tuple[Raised, ...]
    times_printed: int = 0
    """How often the script printed an error that it catches, as it may in a loop."""
    is_caught: bool = False

    @classmethod
    def of(cls, chain: tuple[Raised, ...], *, caught: bool = False) -> Self:
        description = root_summary(chain, 400) + " (which the script catches)" * caught
        return cls(description=description, chain=chain, is_caught=caught)

    def compare(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if other := self.another_test(run):
            return other
        chains = (run.raised, *((each,) for each in run.caught))
        pairs = [pair for chain in chains if (pair := same_failure(self.chain, chain, self.script))]
        if not pairs:
            return as_pass(self, run)
        if 0 < times_printed(pairs[0][1], run) < self.times_printed:
            return skip("partly-gone", "the script still catches that error, but for fewer of its cases")
        return self._by_numbers(pairs)

    def written(self) -> Check:
        return RaisesCheck.of(self.chain[0], caught=self.is_caught)


def times_printed(raised: Raised, run: Run) -> int:
    first = raised.message.strip().partition("\n")[0]
    return run.stdout.count(first) if first and not run.raised else 0
