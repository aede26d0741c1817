"""`should_raise`: an error went missing, so the run fails by finishing."""

from torchbisect.core.probe import Run
from torchbisect.judge.check import LiteralCheck
from torchbisect.judge.checks.raises import ExceptionName, is_named
from torchbisect.judge.handlers import as_pass
from torchbisect.judge.judgement import BAD, GOOD, Judgement, Signature, skip
from torchbisect.judge.obstacles import other_failure


class ShouldRaiseCheck(LiteralCheck):
    should_raise: ExceptionName
    message: str = ""

    def signature(self, run: Run) -> Signature:
        return Signature(description=f"finishing without {self.should_raise}")

    def judge(self, run: Run, first: Signature) -> Judgement:
        if not run.raised and any(is_named((each,), self.should_raise, self.message) for each in run.caught):
            return skip(
                "caught-something-new",
                f"the script catches the {self.should_raise}, which has to end the run",
            )
        if not is_named(run.raised, self.should_raise, self.message):
            return BAD if (finished := as_pass(first, run)) == GOOD else finished
        # A version that lacks the API raises TypeError or AttributeError too, and has checked nothing.
        lack = other_failure(run.raised)
        return GOOD if self.message or lack.code == "other-failure" else lack
