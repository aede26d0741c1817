"""Looking in the report for what a run did."""

import re
from collections.abc import Iterable, Sequence

from torchbisect.core.values import Raised
from torchbisect.judge.messages import without_trailer, words
from torchbisect.judge.wording import unwrapped
from torchbisect.pycode import syntax
from torchbisect.report.prose.quoted_values import Wording

# A report shares these with nearly any error, so they tie it to none.
_COMMONPLACE = frozenset(
    """torch pytorch compile compiled compiler dynamo _dynamo inductor eager aot_eager backend fullgraph graph
    break breaks error errors raise raises raised fails fail failed failure function functions method call
    calls called calling tensor tensors module model python object type value values true false none self
    with when from that this does cannot support supported unsupported code user using used return returns
    forward input inputs output argument arguments attribute trace tracing class issue wrong""".split()  # noqa: SIM905
)
_LEAST_WORDS, _ENOUGH_LETTERS = 4, 200


def is_quoted_in(chain: tuple[Raised, ...], text: str) -> bool:
    """Whether the root cause's message stands in the text, whatever became of its punctuation and numbers."""
    message = without_trailer(unwrapped(chain)[-1].message) if chain else ""
    return len(words(message)) >= _LEAST_WORDS and _letters(message)[:_ENOUGH_LETTERS] in _letters(text)


def is_output_quoted_in(output: str, text: str) -> bool:
    """Whether a line of the output stands in the text as a line of its own, or in backticks."""
    quoted = {part.strip() for part in re.split(r"[`\n]", text)}
    return any(line.strip() in quoted for line in output.splitlines() if line.strip())


def quoted_lines(lines: set[str], complaint: str, script: str) -> tuple[set[str], set[str]]:
    """Those that the report shows as a line or ends a comment with: first unjudged or wrong, then called right."""
    wrong, right = lines & {part.strip() for part in re.split(r"[`\n]", complaint)}, set[str]()
    for comment in filter(None, map(syntax.comment_of, script.split("\n"))):
        for line in lines:
            label = comment.removesuffix(line)
            if label != comment and label[-1:] in ("", " "):
                (right if Wording((), ()).which(label) == "expected" else wrong).add(line)
    return wrong - right, right


def shares_a_name(texts: Iterable[str], names: Sequence[str]) -> bool:
    used = set(re.findall(r"\w{4,}", " ".join(texts).lower()))
    return bool(used & {name.rpartition(".")[2] for name in names} - _COMMONPLACE)


def _letters(text: str) -> str:
    return re.sub(r"0x[0-9a-f]+|[\W\d_]", "", text.lower())


def without_echoes(output: str, script: str) -> str:
    """Warnings and tracebacks quote the script's lines, which were then not printed. A failed check's line stays."""
    own = {
        line for each in script.split("\n") if not (line := each.strip()).startswith(("assert", "raise"))
    } - {""}
    lines = output.split("\n")
    return "\n".join(
        each for each in lines if not (each.startswith((" ", ">")) and each.lstrip("> ").strip() in own)
    )
