"""Changes that no trace shows: the tables and calls by which a package registers an operator as it is imported."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from torchbisect.core.probe import Symbol
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.compare import changed_lines, differing

# A name that the changes to more definitions have is too common to single one out.
MOST_NAMING = 8
_ATTRIBUTE = re.compile(r"\.([A-Za-z]\w{2,})")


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
    used, found = set(_ATTRIBUTE.findall(script)), {}
    for symbol in (*changed, *differing(tables, old, new)):
        lines = (*changed_lines(symbol, old, new).values(), *changed_lines(symbol, new, old).values())
        found[symbol] = used.intersection(
            _ATTRIBUTE.findall("".join(line.partition("#")[0] for line in lines))
        )
    spread = Counter(name for names in found.values() for name in names)
    rare = {name for name in spread if spread[name] <= MOST_NAMING}
    return {symbol: names & rare for symbol, names in found.items() if names & rare}
