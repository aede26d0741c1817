"""Which of a checkout's dependencies a repro gets, and a note for each one that it does not."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from torchbisect.core.errors import BadInput
from torchbisect.core.values import without_password
from torchbisect.investigation.events import Note, note
from torchbisect.projects.declared import ELSEWHERE, Declared, declared_in_header
from torchbisect.projects.locks import read_lock
from torchbisect.projects.origins import Origins, may_come_from
from torchbisect.projects.requirements import name_in

_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock")


@dataclass(frozen=True)
class Needs:
    main: list[Requirement]
    development: list[Requirement]
    private: set[str]
    """The names that may not be sought on the index."""
    notes: list[Note]


def choose_needs(declared: Declared, root: Path, imported: Sequence[str], origins: Origins) -> Needs:
    """`imported` are the packages that the repro's imports suggest."""
    (main, unusable), (offered, odd) = declared.needs(), declared.development_needs()
    for each in (*main, *offered):
        each.name = canonicalize_name(each.name)
    named = {each.name for each in main}
    offered = [each for each in offered if each.name not in named]
    elsewhere = {name_in(line) for line in (*unusable, *odd)} - {"", *named}
    private = _private(
        declared,
        [root / name for name in _LOCKS],
        {*named, *(each.name for each in offered), *imported},
        origins,
    )
    private |= elsewhere - origins.profiles.known.keys() - {each.name for each in offered}
    withheld = sorted({each.name for each in (*main, *offered)} & private)
    main, offered = ([each for each in listed if each.name not in private] for listed in (main, offered))
    # pytest loads its plugins with no import.
    runs_pytest = re.search(r"\bpy\.?test\b|\bBISECT_TESTS?=", origins.options.cmd or "")
    # `import torch` is answered by torch itself, and is no sign that pytorch-fid is used.
    answered = {*named, *(each.name for each in offered), *origins.profiles.known} - {"pytest"}
    open_imports = [*(name for name in imported if name not in answered), *["pytest"] * bool(runs_pytest)]
    taken = [each for each in offered if each.name in imported or _is_used(each.name, open_imports)]
    local = [str(each) for each in (*main, *taken) if "+" in str(each.specifier)]
    for each in (*main, *taken):
        each.specifier = SpecifierSet(re.sub(r"\+[^,]*", "", str(each.specifier)))
    indexes = [*declared.first_indexes, *declared.other_indexes]
    notes = (
        note("needs-unusable", lines=list(dict.fromkeys((*unusable, *odd)))),
        note("needs-private", lines=withheld),
        note("needs-unused", lines=list(dict.fromkeys(each.name for each in offered if each not in taken))),
        note("needs-unread", lines=declared.unread),
        note("needs-local", lines=local),
        note(
            "indexes-unused",
            lines=sorted({without_password(url) for url in indexes if not origins.is_public("", url)}),
        ),
    )
    return Needs(main, taken, private, [each for each in notes if each.facts["lines"]])


def private_in_header(header: Mapping[str, Any], origins: Origins) -> set[str]:
    """The dependencies in a script's PEP 723 table that may not be sought on the index."""
    declared = declared_in_header(header)
    main, unusable = declared.needs()
    names = {str(canonicalize_name(each.name)) for each in main}
    elsewhere = set(map(name_in, unusable)) - {"", *origins.profiles.known}
    return _private(declared, (), names, origins) & names | elsewhere


def _is_used(package: str, imported: Sequence[str]) -> bool:
    """Linters and the like are left out, since one of them with no wheel would stop every run."""
    bare = re.sub(r"^py(?:thon-?)?|-?py(?:thon)?$", "", package)
    return any(may_come_from(name, [package, bare]) for name in imported)


def _private(declared: Declared, locks: Sequence[Path], names: set[str], origins: Origins) -> set[str]:
    """A lock file in the checkout knows where each package came from, also those that nothing declares."""
    private, public = set[str](), set[str]()
    for path in filter(Path.is_file, locks):
        with suppress(BadInput):  # It is only a second witness, and nothing is installed from it.
            lock = read_lock(path)
            private |= origins.private(lock.indexes) | lock.foreign.keys()
            public |= lock.indexes.keys()
    for name in {*names, *declared.sources}:
        if (source := declared.source_of(name)) is not None:
            is_private = source == ELSEWHERE or not origins.is_public(name, source)
        else:
            # `--index-url` replaces the project's own default index.
            first = () if name in public or origins.options.index_url else declared.first_indexes
            is_private = not all(origins.is_public(name, url) for url in first)
        private |= {name} if is_private else set()
    return private - {*origins.profiles.known, "pytest"}
