"""Which changed definitions to try first, and which one a broken run points at."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from torchbisect.core.probe import Run, Symbol
from torchbisect.history.clues import Clues, read_leads
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.compare import Version, changed_lines
from torchbisect.pycode.functions.swap import needs

# Words are compared by their first letters, so that "truthy" finds "truth".
STEM = 5
# What changed lines count for, beside those that only the repro runs.
NAMING_LINES, ORDINARY_LINES, UNRUN_LINES = 0.6, 0.25, 0.05
_WORDS = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")


def rank(
    symbols: Sequence[Symbol],
    old: Version,
    new: Version,
    clues: Clues,
    known: Mapping[Symbol, float],
    naming: Collection[Symbol],
) -> list[Symbol]:
    """Likeliest first. `known` is what the history says of each, from 0 to 1, and `naming` name what the script uses."""
    leads = read_leads(clues)
    telling, share = {}, {}
    for symbol in symbols:
        telling[symbol], share[symbol] = telling_lines(symbol, old, new)
    shared = _shared_words(
        {each: f"{each.path} {each.name} {telling[each]}" for each in symbols}, leads.words
    )

    def score(symbol: Symbol) -> float:
        before, after = old.code.get(symbol), new.code.get(symbol)
        in_traceback = leads.functions.get((symbol.path, symbol.name.rpartition(".")[2]), 0)
        is_named = symbol in naming and share[symbol] > UNRUN_LINES
        # Two runs part ways in code that both execute, unless it is a decorator that changed.
        is_late = before and after and before.kind == "function" and not is_named
        is_late = is_late and not (symbol in old.executed and symbol in new.executed)
        is_heading = before and after and before.kind == "class"
        signs = 0.5 + shared[symbol] + in_traceback + known.get(symbol, 0) + is_named / 2
        return signs * max(share[symbol], is_named * NAMING_LINES) * (0.3 if is_late or is_heading else 1)

    return sorted(symbols, key=score, reverse=True)


def telling_lines(symbol: Symbol, old: Version, new: Version) -> tuple[str, float]:
    """The changed lines that matter most, and how much they do."""
    ran, particular, every = [], [], []
    for side, other in ((old, new), (new, old)):
        for number, line in changed_lines(symbol, side.code, other.code).items():
            every.append(line)
            ran += [line] * ((symbol.path, number) in side.covered[0])
            particular += [line] * ((symbol.path, number) in side.covered[1])
    definition = new.code.get(symbol) or old.code.get(symbol)
    if definition and definition.kind in ("value", "call"):
        return "".join(every), ORDINARY_LINES
    return "".join(particular or ran or every), 1 if particular else ORDINARY_LINES if ran else UNRUN_LINES


def weighted_lines(ranked: Sequence[Symbol], old: Version, new: Version) -> dict[str, dict[bytes, float]]:
    """By path, their telling lines. A definition's lines share its weight, so that a long one cannot outvote the rest."""
    found = defaultdict[str, dict[bytes, float]](dict)
    for place, symbol in enumerate(ranked):
        text, share = telling_lines(symbol, old, new)
        lines = {line.strip() for line in text.encode().splitlines() if re.search(rb"\w.*\W\w", line)}
        for line in lines:
            found[symbol.path].setdefault(line, share / len(lines) / math.sqrt(1 + place))
    return found


def _shared_words(texts: Mapping[Symbol, str], words: Mapping[str, float]) -> dict[Symbol, float]:
    """From 0 to 1: how many of the failure's words each text has, rare ones counting most."""
    weights: dict[str, float] = {}
    for word in sorted(words, key=words.__getitem__):
        weights |= dict.fromkeys(_stems(word), words[word])
    stems = {symbol: _stems(text) for symbol, text in texts.items()}
    spread = Counter(stem for each in stems.values() for stem in each)
    shared = {
        symbol: sum(weights.get(stem, 0) * math.log(len(texts) / spread[stem]) for stem in found)
        / math.sqrt(len(found) + 10)
        for symbol, found in stems.items()
    }
    most = max(shared.values(), default=0) or 1
    return {symbol: each / most for symbol, each in shared.items()}


def blamed(run: Run, group: Sequence[Symbol], donor: Code, base: Code) -> list[Symbol]:
    """Those of `group`, swapped into `base`, that may have broken the run, likeliest first."""
    if not run.raised:
        return []
    error, message = run.raised[-1], run.raised[-1].message[:300]
    # Python names the function that was called wrongly, as in "Class.method() takes 2 arguments".
    found = [each for each in group if re.search(rf"(?<![\w.]){re.escape(each.name)}\(\)", message)]
    brings = {each: [each, *needs([each], donor, base)] for each in group}
    for depth, frame in enumerate(error.frames[:-4:-1]):
        path, line = frame.file.removeprefix("site-packages/"), frame.source.strip().encode()
        for symbol in group:
            held = (donor.get(each) for each in brings[symbol] if each.path == path)
            found += [symbol] * any(each and line and line in each.text for each in held)
        # Otherwise the failing line may call it, or read what it no longer sets.
        words = set(re.findall(r"\w+", f"{message} {frame.source}")) if not depth else set()
        found += [each for each in group if each.name.rpartition(".")[2] in words]
        found += [
            each for each in group if each.name.endswith(".__init__") and each.name.split(".")[-2] in words
        ]
    return list(dict.fromkeys(found))


def _stems(text: str) -> set[str]:
    return {word.lower()[:STEM] for word in _WORDS.findall(text)}
