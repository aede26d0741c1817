"""Changes that no trace shows: the tables and calls by which a package registers an operator as it is imported."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from torchbisect.core.probe import Symbol
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.compare import changed_lines, differing

# A name that the changes to more definitions have is too common to single one out.
MOST_NAMING = 8
_IN_EVERY_SCRIPT = {"compile", "export", "tensor", "Tensor", "Module", "testing", "grad", "backward", "shape"}
_ATTRIBUTE = re.compile(r"\.([A-Za-z]\w{2,})")
_DOTTED = re.compile(r"(?<![\w.])(\w+)((?:\.\w+)+)")


def naming(
    script: str, executed: Collection[Symbol], changed: Iterable[Symbol], old: Code, new: Code
) -> dict[Symbol, set[str]]:
    """Of `changed` and of the tables beside what ran, those whose changed lines have a rare name of the script's."""
    tables = {
        Symbol(path, name)
        for path in {each.path for each in executed}
        for module in filter(None, (old.module(path), new.module(path)))
        for name, each in module.definitions.items()
        if each.kind in ("value", "call") and not each.owner and name != "__all__"
    }
    used, found = set(_ATTRIBUTE.findall(script)) - _IN_EVERY_SCRIPT, {}
    for symbol in (*changed, *differing(tables, old, new)):
        found[symbol] = used & {*_operators(symbol, old, new), *_operators(symbol, new, old)}
    spread = Counter(name for names in found.values() for name in names)
    rare = {name for name in spread if spread[name] <= MOST_NAMING}
    return {symbol: names & rare for symbol, names in found.items() if names & rare}


def _operators(symbol: Symbol, code: Code, other: Code) -> Iterator[str]:
    """The attributes that its changed lines take from a global, as in `aten.add`. A local's could be anyone's."""
    for line in changed_lines(symbol, code, other).values():
        for root, rest in _DOTTED.findall(line.partition("#")[0]):
            yield from rest.split(".") if code.get(Symbol(symbol.path, root)) else ()
