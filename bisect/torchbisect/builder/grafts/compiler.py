"""Compiling and linking a graft where builds run, and keeping each object and each graft in the cache."""

import json
import platform
import re
import shlex
import shutil
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from torchbisect.builder.grafts import linking, symbols
from torchbisect.builder.grafts.sources import Sources, encoded
from torchbisect.builder.grafts.third_party import ThirdPartyHeaders, wanted
from torchbisect.builder.grafts.wheel import libraries_of, module_of, reported_flags, shipped
from torchbisect.builder.runners import KILLED, BuildJob, BuildRunner, LocalBuildRunner
from torchbisect.builder.toolchain import parallel_jobs
from torchbisect.cache.cache import Cache, remove_tree
from torchbisect.core.errors import Fault, Unavailable
from torchbisect.core.probe import Graft, Unit
from torchbisect.core.values import digest
from torchbisect.environments.venv import held_interpreter
from torchbisect.profiles.graft import GraftProfile, ThirdParty

# Raise it when a change in this package could give another graft, or another trace.
FORMAT = 2
OUTPUT, TABLE, FAILURE = "output", "table", "failure.txt"
STOCK_SUFFIX = ".stock"
PRELUDE = "torchbisect-prelude.h"
LIBRARY_BITS = 32
ESTIMATED_BYTES = 2**24
_PATH = "/usr/local/bin:/usr/bin:/bin"
_FLAGS = ("-c", "-fPIC", "-w", "-g0", "-fvisibility-inlines-hidden")
# The linker refuses a reference to what a header declares hidden, as pybind11's do, before it can be bound.
_NOTHING_HIDDEN = '-Dvisibility(kind)=visibility("default")'
_ERROR = re.compile(r"^.*(?:error:|undefined reference|multiple definition).*$", re.MULTILINE)


class Compiler:
    def __init__(self, cache: Cache, runner: BuildRunner, *, upstream: bool) -> None:
        self._cache, self._runner = cache, runner
        self._third_party = ThirdPartyHeaders(cache, upstream=upstream)

    def settings(self, profile: GraftProfile) -> str:
        """A name for all that decides a graft but its sources and its wheel."""
        return digest(FORMAT, profile, self._runner.system)

    def refusal(self) -> str | None:
        if platform.machine() != "x86_64":
            return "Grafts work only on x86-64."
        if not self._runner.system:
            return "Grafts need g++: install it, or use --sandbox docker."
        return None

    @contextmanager
    def watcher(self) -> Iterator[Path]:
        """The library that records the functions that a run enters."""
        files = {"watch.c": _own("watch.c")}
        script = f"gcc -O2 -shared -fPIC watch.c -ldl -o {OUTPUT}"
        with self._kept(files, lambda folder: self._run(folder, script, files)) as folder:
            yield folder / OUTPUT

    @contextmanager
    def tables(self, wheel: Path, profile: GraftProfile) -> Iterator[dict[Path, Path]]:
        """For each of the wheel's libraries, the watcher's table of its functions."""
        libraries = libraries_of(wheel, profile)

        def make(folder: Path) -> None:
            for index, library in enumerate(libraries):
                watched = filter(symbols.is_watched, symbols.symbols(library))
                labels = {each.address: index << LIBRARY_BITS | each.number for each in watched}
                (folder / str(index)).write_bytes(symbols.watch_table(labels))

        with self._kept((wheel.name, [each.relative_to(wheel) for each in libraries]), make) as folder:
            yield {library: folder / str(index) for index, library in enumerate(libraries)}

    @contextmanager
    def graft(
        self, graft: Graft, sources: Sources, wheel: Path, profile: GraftProfile, python: str
    ) -> Iterator[Path]:
        """A folder with the library, and a table that labels its functions by their unit's position."""
        edited = sources.edited(graft.edits)
        edited = sources.read(graft.headers) | edited
        trees = [_tree(unit, edited, sources, wheel, profile) for unit in graft.units]
        with ExitStack() as borrowed:
            others = [
                self._other_headers(unit, edited, sources, wheel, profile, borrowed) for unit in graft.units
            ]
            keys = [
                (self.settings(profile), wheel.name, python, unit, tree, [each.parts[-2:] for each in other])
                for unit, tree, other in zip(graft.units, trees, others, strict=True)
            ]

            def make(folder: Path) -> None:
                with ExitStack() as held, ThreadPoolExecutor(parallel_jobs()) as pool:

                    def compiled(at: int) -> Path:
                        def run(target: Path) -> None:
                            self._compile(
                                target, graft.units[at], trees[at], others[at], wheel, profile, python
                            )

                        return held.enter_context(self._kept(keys[at], run)) / OUTPUT

                    objects = list(pool.map(compiled, range(len(keys))))
                    self._link(folder, dict(zip(objects, graft.units, strict=True)), wheel, profile)

            with self._kept(keys, make) as folder:
                yield folder

    def _other_headers(
        self,
        unit: Unit,
        edited: Mapping[str, str],
        sources: Sources,
        wheel: Path,
        profile: GraftProfile,
        held: ExitStack,
    ) -> dict[Path, ThirdParty]:
        found = {}
        names = sources.included_names(sources.included([unit.path], edited), edited)
        for project in wanted(names, wheel, profile):
            # The include may be under a condition that is false. If it is not, the compiler names the header.
            with suppress(Unavailable):
                if folder := self._third_party.hold(project, sources, held):
                    found[folder] = project
        return found

    def _compile(
        self,
        folder: Path,
        unit: Unit,
        tree: Mapping[str, str],
        others: Mapping[Path, ThirdParty],
        wheel: Path,
        profile: GraftProfile,
        python: str,
    ) -> None:
        reported = self._cache.memo(
            "graft-flags", (wheel.name, digest(profile)), lambda: json.dumps(reported_flags(wheel, profile))
        )
        local = (
            isinstance(self._runner, LocalBuildRunner)
            and Path(sysconfig.get_path("include"), "Python.h").exists()
        )
        with held_interpreter(self._cache, python, host_will_do=local) as prefix:
            folders = [*profile.include, *(wheel / each for each in profile.include.values() if each)]
            folders += sorted(prefix.glob(f"include/python{python}*"))
            folders += [path / each.folder for path, each in others.items()]
            words = [
                *(
                    "g++",
                    *_FLAGS,
                    _NOTHING_HIDDEN,
                    f"-include{PRELUDE}",
                    *profile.flags,
                    *json.loads(reported),
                ),
                *(flag for each in others.values() for flag in each.flags),
                *shlex.split(profile.variants.get(unit.variant, "")),
                *(f"-I{each}" for each in dict.fromkeys(folders)),
                *(f"./{unit.path}", "-o", OUTPUT),
            ]
            self._run(folder, shlex.join(words), {**tree, PRELUDE: profile.prelude}, (wheel, prefix, *others))

    def _link(self, folder: Path, objects: Mapping[Path, Unit], wheel: Path, profile: GraftProfile) -> None:
        """The graft takes the module's place and depends on it, which puts it first in every lookup."""
        kernels = {path: bool(unit.variant) for path, unit in objects.items()}
        wired = linking.wiring(kernels, libraries_of(wheel, profile))
        stock = shlex.quote(f"-Wl,-soname,$ORIGIN/{module_of(wheel, profile).name}{STOCK_SUFFIX}")
        script = (
            f"gcc -shared -x c /dev/null {stock} -o stock.so && gcc -O2 -fPIC -c redirect.c tables.s && "
            f"g++ -shared -Wl,-z,now {shlex.join(map(str, objects))} redirect.o tables.o "
            f"-Wl,--no-as-needed stock.so -o {OUTPUT}"
        )
        files = {"redirect.c": _own("redirect.c"), "tables.s": wired.assembly().decode("latin-1")}
        self._run(folder, script, files, [path.parent for path in objects])
        linking.bind(folder / OUTPUT, wired)
        # An inline function may be called from anywhere, so it does not show that its source's code ran.
        units = {
            each.name: index
            for index, path in enumerate(objects)
            for each in symbols.symbols(path)
            if symbols.is_watched(each) and each.binding != symbols.WEAK
        }
        labels = {
            each.address: units[each.name] for each in symbols.symbols(folder / OUTPUT) if each.name in units
        }
        (folder / TABLE).write_bytes(symbols.watch_table(labels))

    def _run(
        self, folder: Path, script: str, files: Mapping[str, str], readable: Sequence[Path] = ()
    ) -> None:
        """Leave the script's output in `folder`, or raise `Unavailable` with the compiler's first complaint."""
        scratch = folder / "scratch"
        work, log = scratch / "tree", scratch / "log"
        for path, text in files.items():
            (work / path).parent.mkdir(parents=True, exist_ok=True)
            (work / path).write_bytes(encoded(text))
        try:
            self._runner.settle(scratch)
            variables = {"PATH": _PATH, "LC_ALL": "C", "TMPDIR": str(work)}
            status = self._runner.run(
                BuildJob(scratch, script, work, variables, tuple(readable), (work,), log)
            )
            said = log.read_text(errors="replace")
            if status == KILLED or re.search("Killed signal|No space left|out of memory", said):
                raise Fault("The compiler ran out of memory or disk while it compiled a graft.")
            if status:
                first = _ERROR.search(said)
                why = first[0] if first else said.strip().rpartition("\n")[2]
                for mount in readable:
                    why = why.replace(f"{mount}/", "")
                raise Unavailable(f"The graft does not compile: {why.removeprefix('./')[:300]}.")
            shutil.copyfile(work / OUTPUT, folder / OUTPUT)
        finally:
            remove_tree(scratch)

    @contextmanager
    def _kept(self, key: object, make: Callable[[Path], None]) -> Iterator[Path]:
        """A failure is kept too, as finding it took as long."""

        def attempt(folder: Path) -> None:
            try:
                make(folder)
            except Unavailable as error:
                (folder / FAILURE).write_text(str(error))

        name = f"grafts/{digest(FORMAT, self._runner.system, key)}"
        with self._cache.entry(name, attempt, estimate=ESTIMATED_BYTES) as folder:
            if (folder / FAILURE).exists():
                raise Unavailable((folder / FAILURE).read_text())
            yield folder


def _tree(
    unit: Unit, edited: Mapping[str, str], sources: Sources, wheel: Path, profile: GraftProfile
) -> dict[str, str]:
    """The source, and those of its headers that the wheel lacks or that must differ from the wheel's."""
    paths = sources.included([unit.path], edited)
    copies = {path: copy for path in paths - {unit.path} if (copy := shipped(wheel, profile, path))}
    tree = sources.read(paths - copies.keys())
    # A header may be included by its path in the repository, under which the wheel does not have it.
    for path in sources.included_names(paths, edited) & copies.keys():
        if copies[path].name != path:
            tree[path] = f"#include_next <{copies[path].name}>\n"
    for path in paths & edited.keys():
        if path not in copies or copies[path].content != encoded(edited[path]):
            tree[path] = edited[path]
    if unit.path not in tree:
        raise Unavailable(f"The clone lacks {unit.path} at the wheel's commit.")
    return {path: text for path, text in tree.items() if not {"..", ""} & set(path.split("/"))}


def _own(name: str) -> str:
    return (Path(__file__).parent / name).read_text()
