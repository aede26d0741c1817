"""Which changed definitions to try first, and which one a broken run points at."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from torchbisect.functions.code import Code
from torchbisect.functions.compare import changed_lines
from torchbisect.history.clues import Clues, read_leads
from torchbisect.probe import Run, Symbol

# Words are compared by their first letters, so that "truthy" finds "truth".
STEM = 5
_WORDS = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")


def rank(
    symbols: Sequence[Symbol], old: Code, new: Code, clues: Clues, known: Mapping[Symbol, float]
) -> list[Symbol]:
    """Likeliest first. `known` is what the history says of each, from 0 to 1."""
    leads, weights = read_leads(clues), Counter[str]()
    for word, weight in leads.words.items():
        weights |= Counter({stem: round(10 * weight) for stem in _stems(word)})
    stems = {
        each: _stems(f"{each.path} {each.name} {changed_lines(old.get(each), new.get(each))}")
        for each in symbols
    }
    spread = Counter(stem for each in stems.values() for stem in each)
    shared = {
        symbol: sum(weights[stem] * math.log(len(symbols) / spread[stem]) for stem in found)
        / (len(found) + 10) ** 0.5
        for symbol, found in stems.items()
    }
    most = max(shared.values(), default=0) or 1

    def score(symbol: Symbol) -> float:
        before, after = old.get(symbol), new.get(symbol)
        in_traceback = leads.functions.get((symbol.path, symbol.name.rpartition(".")[2]), 0)
        # With other parameters, or as a class with other bases, it seldom runs without its callers.
        fits = not (before and after) or (before.parameters == after.parameters and before.kind != "class")
        return float(shared[symbol] / most + in_traceback + known.get(symbol, 0)) * (1 if fits else 0.3)

    return sorted(symbols, key=score, reverse=True)


def blamed(run: Run, group: Sequence[Symbol], old: Code, new: Code) -> list[Symbol]:
    """Those of the swapped `group` that may have broken the run, likeliest first."""
    if not run.raised:
        return []
    error = run.raised[-1]
    frames = [(each.file.removeprefix("site-packages/"), each) for each in reversed(error.frames)]
    words = set(re.findall(r"\w+(?:\.\w+)?", error.message[:300]))
    words |= {part for word in words if "_" in word for part in word.split(".")}
    named = [each for each in group if each.name in words]
    found = []
    for path, frame in frames[:3]:
        for symbol in (each for each in group if each.path == path):
            texts = (each.text for code in (old, new) if (each := code.get(symbol)))
            is_inside = frame.function in (symbol.name.rpartition(".")[2], "<module>")
            holds = re.compile(rf"def {re.escape(frame.function)}\(|^\s*<".encode())
            source = frame.source.strip().encode()
            if any(
                source in text and (is_inside or holds.search(text) or frame.function[:1] == "<")
                for text in texts
            ):
                found.append(symbol)
    called = set(
        re.findall(r"\w+", " ".join([error.message[:300], *(frame.source for _, frame in frames[:1])]))
    )
    callees = [each for each in group if each.name.rpartition(".")[2] in called]
    return list(dict.fromkeys([*named, *found, *callees]))


def _stems(text: str) -> set[str]:
    return {word.lower()[:STEM] for word in _WORDS.findall(text)}
