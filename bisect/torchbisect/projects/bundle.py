"""All of the user's files that a repro gets, and what they mean for the packages that it needs."""

import ast
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from torchbisect.builder.entry_point import SETUPTOOLS, TOOLS_BY_FILE, BuildSystem
from torchbisect.core.errors import BadInput
from torchbisect.core.probe import SCRIPT, ExtensionBuild
from torchbisect.core.textfiles import read_text_file
from torchbisect.investigation.events import Note, note
from torchbisect.investigation.experiment import Bundle
from torchbisect.options import Options
from torchbisect.profiles import Profiles
from torchbisect.projects.checkout import checkout_files
from torchbisect.projects.declared import Declared, read_declared
from torchbisect.projects.installing import METADATA, installed_files
from torchbisect.projects.launchers import read_launch, stand_ins
from torchbisect.projects.locks import read_lock
from torchbisect.projects.needs import choose_needs, private_in_header
from torchbisect.projects.origins import Origins, may_come_from
from torchbisect.projects.requirements import name_in
from torchbisect.projects.snapshots import COPIED, Snapshots, TooLarge, files_under
from torchbisect.pycode.header import script_header
from torchbisect.pycode.imports import imported_from
from torchbisect.pycode.modules import USUAL_IMPORTS, distribution
from torchbisect.pycode.script import Script
from torchbisect.spec import Spec


def gather(
    spec: Spec,
    options: Options,
    file: Path | None,
    here: Path | None,
    texts: dict[str, str],
    snapshots: Snapshots,
    profiles: Profiles,
) -> tuple[Bundle, list[Note]]:
    """`file` holds the spec's script, and `here` is where `--cmd` was typed, if they may take files from there.

    `texts` are files that the repro has already.
    """
    script = spec.repro.script
    origins = Origins(options.but(cmd=spec.cmd, package=spec.package), profiles)
    gathering = _Gathering(snapshots, profiles, origins, dict(texts))
    root = _existing(spec.project, "--project") if spec.project else None
    words = _paths_in(spec.cmd.replace(f"{root}/", "") if spec.cmd else "")
    file = file and Path(os.path.abspath(file))
    inside = file.relative_to(root) if file and root and file.is_relative_to(root) else None
    if root:
        gathering.add_project(root, script, inside, words)
    homes = [each for each in (root, Path.cwd(), file and file.parent) if each]
    for path in sorted(_existing(each, "--data") for each in spec.data):
        home = next((each for each in homes if path.is_relative_to(each) and path != each), path.parent)
        gathering.add_data(path, str(path.relative_to(home)))
    if file and not inside:
        # A spec's own command names files beside the spec.
        gathering.add_beside(
            file.parent, script, [*_paths_named_by(script), *(() if options.cmd or root else words)]
        )
    if here and words and not root:
        gathering.add_beside(here, "", words)
    for path in (each for each in (spec.good_lock, spec.bad_lock) if isinstance(each, Path)):
        gathering.add_lock(path)
    gathering.withhold_private(script, spec.header or script_header(script))
    renamed = dict(gathering.bundle.renamed)
    for typed in (each for each in spec.data if each.parts[:1] == ("..",)):
        renamed |= {str(typed): renamed[path] for path in [os.path.abspath(typed)] if path in renamed}
    # With its own path, the repro would run in the checkout itself.
    renamed |= {str(each): "." for each in (root, root.resolve())} if root else {}
    bundle = gathering.bundle.but(files=gathering.texts, renamed=renamed, script_place=str(inside or ""))
    return bundle, gathering.notes


@dataclass
class _Gathering:
    snapshots: Snapshots
    profiles: Profiles
    origins: Origins
    texts: dict[str, str]
    bundle: Bundle = field(default_factory=Bundle)
    notes: list[Note] = field(default_factory=list)
    private: set[str] = field(default_factory=set)
    """Packages that the files take from a path, an address or an index of their own."""
    public: set[str] = field(default_factory=set)
    """Those that they take from the default index."""

    def add_project(self, root: Path, script: str, inside: Path | None, words: Sequence[str]) -> None:
        """`inside` is the script's path in it."""
        if not root.is_dir():
            raise BadInput(f"--project {root} is a file: give the checkout's folder.")
        files = list(islice(checkout_files(root), COPIED.files + 1))
        declared = read_declared(root)
        declared.ask_for(read_launch(line := self.origins.options.cmd or ""), root)
        said = [os.path.normpath(each) for each in declared.folders]
        folders = [
            name
            for name in dict.fromkeys((*([str(inside.parent)] if inside else []), *said, "src", "."))
            if (root / name).is_dir() and (root / name).resolve().is_relative_to(root.resolve())
        ]
        self._add(root, files, ".", writable=True, import_from=(*folders, METADATA))
        self.texts |= installed_files(declared) | stand_ins(line, root)
        if declared.has_extensions and self.origins.options.compiles != "none":
            *others, checkout = self.bundle.inputs
            self.bundle = self.bundle.but(
                inputs=(*others, checkout.but(build=self._build_of(declared, root)))
            )
        code = [path for path in files if path.suffix == ".py"]
        named = [path for path in code if any(path.is_relative_to(root / word) for word in words)]
        named += [path for path in code if path.name == "conftest.py" and named]
        # A project's `backends/torch.py` is not what its tests mean by `import torch`.
        famous = {*USUAL_IMPORTS, *self.profiles.modules()}
        stems = {name for path in code for name in path.relative_to(root).with_suffix("").parts} - famous
        imported, _ = imported_from(
            script, named or ([] if script else code), [root / each for each in folders], stems
        )
        packages = [distribution(name, self.profiles) for name in imported]
        needs = choose_needs(declared, root, packages, self.origins)
        self.private |= needs.private
        self.public |= {each.name for each in (*needs.main, *needs.development)}
        if declared.needs()[0]:
            # A module's name is only a guess at its package's, and the project has said what it needs.
            sure = {*self.profiles.known, "pytest", *(each.name for each in needs.main)}
            packages = [name for name in packages if name in sure]
        elif needs.development:
            packages = [
                name for name in packages if name in self.public or not may_come_from(name, self.public)
            ]
        packages += [each.name for each in needs.main if not each.marker]
        tops = [path for each in folders for path in (root / each).iterdir() if _is_importable(path)]
        own = {declared.name, *(distribution(path.stem, self.profiles) for path in tops)} - {""}
        self.bundle = self.bundle.but(
            packages=tuple(dict.fromkeys(name for name in packages if name not in own)),
            requirements=tuple(
                str(each) for each in (*needs.main, *needs.development) if each.name not in own
            ),
            optional=frozenset({each.name for each in needs.development} - {"pytest", *self.profiles.known}),
            local=frozenset(own | {distribution(name, self.profiles) for name in stems} - {*packages}),
            shadowed=frozenset(own),
            python=declared.python,
        )
        self.notes += needs.notes

    def _build_of(self, declared: Declared, root: Path) -> ExtensionBuild:
        try:
            system = BuildSystem.model_validate(declared.build_system)
        except ValidationError:
            raise BadInput(f"The build-system table in {root / 'pyproject.toml'} cannot be read.") from None
        backend = system.backend or "setuptools.build_meta:__legacy__"
        # Back ends ask for these only once they run, when there is no network.
        tools = [tool for file, tools in TOOLS_BY_FILE.items() if (root / file).is_file() for tool in tools]
        wanted = Declared(lines=[*system.requires, *tools, *SETUPTOOLS * backend.startswith("setuptools")])
        wanted.sources, wanted.first_indexes = declared.sources, declared.first_indexes
        script = Script.of(read_text_file(root / "setup.py")) if (root / "setup.py").is_file() else None
        return ExtensionBuild(
            backend=backend,
            backend_path=system.backend_path,
            requires=tuple(map(str, choose_needs(wanted, root, (), self.origins).main)),
            imports=tuple(
                sorted({distribution(name, self.profiles) for name in (script.modules if script else ())})
            ),
        )

    def add_lock(self, path: Path) -> None:
        lock = read_lock(path)
        private = self.origins.private(lock.indexes)
        if private == lock.indexes.keys():
            index = lock.pins[0].index
            raise BadInput(
                f"{path} takes its packages from {index}: give that index, or a mirror, with --index-url."
            )
        self.private |= {*private, *lock.own, *map(name_in, lock.foreign)} - {""}
        self.public |= lock.indexes.keys() - private

    def withhold_private(self, script: str, header: Mapping[str, Any]) -> None:
        """An import, too, would have a private package sought on the index."""
        if named := private_in_header(header, self.origins):
            self.private |= named
            self.notes.append(note("needs-private", lines=sorted(named)))
        code, public = Script.of(script), {*self.public, *self.profiles.known, "pytest"}
        imported = [distribution(name, self.profiles) for name in (code.modules if code else ())]
        guessed = {name for name in (*imported, *self.bundle.packages) if may_come_from(name, self.private)}
        withheld = (self.private | guessed) - public
        self.bundle = self.bundle.but(
            packages=tuple(name for name in self.bundle.packages if name not in withheld),
            local=self.bundle.local | withheld,
        )

    def add_data(self, path: Path, place: str) -> None:
        for other, taken in self.bundle.renamed.items():
            if Path(place).is_relative_to(taken):
                if not path.is_relative_to(other):
                    raise BadInput(
                        f"--data {path} and --data {other} would both be {taken} in the repro's folder."
                    )
                return
        self._add(path, files_under(path, follow=True), place, writable=False)
        self.texts = {name: text for name, text in self.texts.items() if not Path(name).is_relative_to(place)}
        self.bundle = self.bundle.but(renamed=self.bundle.renamed | {str(path): place})

    def add_beside(self, folder: Path, script: str, names: Sequence[str]) -> None:
        """These are copies that the repro may write to, since it may just as well name a file in order to save it."""
        mentioned = [folder / name for name in names]
        code = [path for path in mentioned if path.suffix == ".py" and path.is_file()]
        imported, modules = imported_from(script, code, [folder])
        for module in (each for each in modules if each.suffix == ".py"):
            mentioned += [folder / name for name in _paths_named_by(module.read_text("utf-8", "replace"))]
        tops = [folder / path.relative_to(folder).parts[0] for path in modules if path not in code]
        if folder / SCRIPT in tops:
            raise BadInput(
                f"The script runs as {SCRIPT}, so it cannot import a module of that name: rename that one."
            )
        given = []
        for path in sorted({each for each in (*mentioned, *tops) if os.path.exists(each)}):
            place = path.relative_to(folder)
            if str(place) in (SCRIPT, *self.texts) or any(
                place.is_relative_to(each.place) for each in self.bundle.inputs if each.place != "."
            ):
                continue
            try:
                self._add(path, files_under(path), str(place), writable=True)
                given.append(str(place))
            except TooLarge:
                self.notes.append(note("file-too-large", path=str(place), limit=str(COPIED)))
        local = {distribution(path.stem, self.profiles) for path in (*tops, *code)}
        packages = [distribution(name, self.profiles) for name in imported] if given else []
        self.bundle = self.bundle.but(
            packages=(*self.bundle.packages, *packages), local=self.bundle.local | local
        )
        self.notes += [note("files-beside", paths=given)] * bool(given)

    def _add(
        self,
        root: Path,
        files: Iterable[Path],
        place: str,
        *,
        writable: bool,
        import_from: Sequence[str] = (),
    ) -> None:
        taken, left_out = self.snapshots.take(root, files, place, writable=writable)
        self.bundle = self.bundle.but(inputs=(*self.bundle.inputs, taken.but(import_from=tuple(import_from))))
        if left_out:
            self.notes.append(
                note("files-left-out", paths=[str(place / each.relative_to(root)) for each in left_out])
            )


def _existing(path: Path, flag: str) -> Path:
    if not os.path.exists(path := Path(os.path.abspath(path.expanduser()))):
        raise BadInput(f"{flag} {path} does not exist.")
    return path


def _is_importable(path: Path) -> bool:
    """A folder without an `__init__.py` gives way to an installed package of its name."""
    return path.suffix == ".py" or (path / "__init__.py").is_file()


def _paths_in(line: str) -> list[str]:
    with suppress(ValueError):
        return _inside([word.partition("::")[0].rpartition("=")[2] for word in shlex.split(line)])
    return []


def _paths_named_by(script: str) -> list[str]:
    """Its strings, less the folders that it makes. Of a pattern or a template, the folder counts."""
    if not (code := Script.of(script)):
        return []
    made = {each for name, call in code.calls if re.search("mkdir|makedirs", name) for each in ast.walk(call)}
    strings = (each for each in code.nodes if isinstance(each, ast.Constant) and each not in made)
    return _inside(
        [re.sub(r"[^/]*[*{%].*", "", each.value) for each in strings if isinstance(each.value, str)]
    )


def _inside(names: Sequence[str]) -> list[str]:
    """Hidden files are left alone: a script from a report could name `.env` or `.ssh`."""
    paths = [Path(name) for name in names if 0 < len(name) < 200 and name.isprintable()]
    inside = (each for each in paths if each.parts and not each.is_absolute())
    return [str(each) for each in inside if not any(part.startswith(".") for part in each.parts)]
