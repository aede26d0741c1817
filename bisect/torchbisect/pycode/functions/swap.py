"""Put another version's definitions into a package's files, with whatever they need and the package lacks."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import PurePosixPath

from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Symbol
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.definitions import Definition, Module
from torchbisect.pycode.functions.hunks import by_definition, lending


def needs(symbols: Iterable[Symbol], donor: Code, base: Code) -> list[Symbol]:
    """What the donor's versions of `symbols` refer to, at any remove, and `base` does not have."""
    waiting = [each for each in symbols if donor.get(each)]
    found = dict.fromkeys(waiting, False)
    while waiting:
        symbol = waiting.pop()
        module, definition = donor.module(symbol.path), donor.get(symbol)
        assert module
        wanted = list(donor.references(symbol))
        if not base.module(symbol.path):
            # A new file comes whole, so all that it imports must be there, and so must its package.
            wanted += [Symbol(symbol.path, name) for name in module.definitions]
            folders = PurePosixPath(symbol.path).parents
            wanted += [Symbol(path, "") for each in folders if donor.module(path := f"{each}/__init__.py")]
        elif definition and not base.get(symbol):
            wanted += [Symbol(symbol.path, each.name) for each in module.members(symbol.name)]
            wanted += [Symbol(symbol.path, definition.owner)] * bool(definition.owner)
        for each in wanted:
            if each not in found and not (base.get(each) if each.name else base.module(each.path)):
                found[each] = True
                waiting.append(each)
    return [symbol for symbol, is_needed in found.items() if is_needed]


def swap(swapped: Sequence[Symbol], brought: Sequence[Symbol], donor: Code, base: Code) -> dict[str, bytes]:
    """The files that change. One of `swapped` that the donor lacks is taken out, and one of `brought` is left."""
    donor, swapped = lending(swapped, donor, base), list(by_definition(swapped))
    if broken := next((each.path for each in swapped if donor.is_unparsable(each.path)), None):
        raise Unavailable(f"That version of {broken} is not valid Python.")
    taken = [*swapped, *(each for each in brought if donor.get(each))]
    names = defaultdict(set)
    for symbol in (*taken, *needs(taken, donor, base)):
        names[symbol.path].add(symbol.name)
    files = {}
    for path in names:
        theirs, ours = donor.module(path), base.module(path)
        if theirs:
            files[path] = _edited(ours, theirs, names[path]) if ours else theirs.source
    return {
        path: text for path, text in files.items() if not (ours := base.module(path)) or text != ours.source
    }


def _edited(ours: Module, theirs: Module, names: set[str]) -> bytes:
    lines = ours.lines
    # What goes in before each line. Members sort first, as they must directly follow their class.
    added: dict[int, list[tuple[bool, bytes]]] = defaultdict(list)
    for name in names & ours.definitions.keys() - theirs.definitions.keys():
        _take_out(ours.definitions[name], lines, theirs)
    place = _start(ours)
    lent = (
        _with_quoted_annotations if _defers_annotations(theirs) and not _defers_annotations(ours) else bytes
    )
    for name, new in theirs.definitions.items():
        old = ours.definitions.get(name)
        if old and not new.owner:
            place = max(place, ours.end_of(name) if old.kind == "class" else old.spans[0].stop)
        if name not in names or new.is_like(old):
            continue
        if old and old.kind not in ("import", "block") and (old.kind == "class") == (new.kind == "class"):
            # A name that is rebound at the end of a file may depend on all that comes before.
            at = (old.spans[-1] if len(new.spans) > 1 else old.spans[0]).start
            for span in old.spans[old.spans[0].start != at and old.kind != "call" :]:
                lines[span.start : span.stop] = [b""] * len(span)
            lines[at] = lent(new.text)
        elif new.owner in ours.definitions and ours.definitions[new.owner].kind == "class":
            added[ours.end_of(new.owner)].append((False, lent(new.text)))
        elif not new.owner:
            # An import or a block binds other names too, so it stays and is overridden.
            whole = (
                theirs.lines[new.spans[0].start : theirs.end_of(name)] if new.kind == "class" else [new.text]
            )
            added[ours.end_of(name) if old else place].append((True, lent(b"".join(whole))))
    for at in sorted(added, reverse=True):
        lines[at:at] = [text for _, text in sorted(dict.fromkeys(added[at]), key=lambda each: each[0])]
    return b"".join(lines)


def _take_out(old: Definition, lines: list[bytes], theirs: Module) -> None:
    """A call goes, and so does a member, so that the inherited one shows. A function only loses its decorators."""
    for span in old.spans:
        if old.owner in theirs.definitions and old.kind in ("function", "value"):
            first = lines[span.start]
            lines[span.start : span.stop] = [
                first.removesuffix(first.lstrip()) + b"pass\n",
                *[b""] * (len(span) - 1),
            ]
        elif old.kind == "call":
            lines[span.start : span.stop] = [b""] * len(span)
        elif not old.owner and old.kind == "function":
            heading = next(at for at in span if lines[at].startswith((b"def ", b"async ")))
            lines[span.start : heading] = [b""] * (heading - span.start)


def _defers_annotations(module: Module) -> bool:
    held = module.definitions.get("annotations")
    return held is not None and held.origin == (0, "__future__", "annotations")


def _with_quoted_annotations(text: bytes) -> bytes:
    """They were never evaluated in the donor's file, and may name what is only imported for a type checker."""
    parsed = Definition("", "value", (), text)
    starts = [0, *accumulate(map(len, text.splitlines(keepends=True)))]
    hints = (getattr(node, "annotation", None) or getattr(node, "returns", None) for node in parsed.nodes)
    for hint in sorted(filter(None, hints), key=lambda each: (each.lineno, each.col_offset), reverse=True):
        start = starts[hint.lineno - parsed.first_parsed_line] + hint.col_offset
        stop = starts[hint.end_lineno - parsed.first_parsed_line] + hint.end_col_offset
        text = text[:start] + repr(ast.unparse(hint)).encode() + text[stop:]
    return text


def _start(module: Module) -> int:
    """The first line at which code may go in."""
    definitions = module.definitions.values()
    futures = [each.spans[0].stop for each in definitions if each.origin and each.origin[1] == "__future__"]
    return max(futures, default=min((each.spans[0].start for each in definitions), default=len(module.lines)))
