"""The one thing that the reporter could add to make a script run, going by how its run ended."""

import re

from torchbisect.core.probe import SCRIPT
from torchbisect.investigation.runs import Sample
from torchbisect.judge.exceptions import missing_file
from torchbisect.judge.wording import unwrapped


def what_is_missing(sample: Sample) -> str | None:
    """A noun phrase, like those of a report that has nothing to run."""
    code, chain = sample.judgement.code, sample.run.raised
    if code in ("no-output", "not-compared", "another-result"):
        return "the expected value (what the script should give, beside what it does give)"
    if code == "missing-file" and (name := next(filter(None, map(missing_file, unwrapped(chain))), None)):
        return f"the file {name[:100]}, which the script reads"
    for error in chain[:1]:
        is_own = error.type == "NameError" and error.frames and error.frames[-1].file == SCRIPT
        if is_own and (undefined := re.search(r"'(\w{1,40})'", error.message)):
            return f"a definition of {undefined[1]}, which the script uses"
    return None
