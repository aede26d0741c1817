"""The folder that the builds of one search share: tree, submodules, environment and ccache."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from torchbisect.builder.costs import HEADERS, Timings
from torchbisect.builder.entry_point import EntryPoint
from torchbisect.builder.runners import BuildJob
from torchbisect.builder.toolchain import Toolchain, compiler_variables
from torchbisect.builder.tree import SourceTree, Tree
from torchbisect.cache.cache import remove_tree, write_atomically
from torchbisect.core.values import Value, digest
from torchbisect.environments.venv import assemble, environment_at
from torchbisect.profiles.build import BuildProfile

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
CCACHE_CAP = "5G"
PLUGIN = "torchbisect_setuptools_plugin"
PLUGIN_SOURCE = Path(__file__).with_name("setuptools_plugin.py")
PLUGIN_FILES = {
    f"{PLUGIN}-1.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {PLUGIN}\nVersion: 1\n",
    f"{PLUGIN}-1.dist-info/entry_points.txt": (
        f"[setuptools.finalize_distribution_options]\n{PLUGIN} = {PLUGIN}:plug_in\n"
    ),
}


class WorkspaceState(Value):
    commit: str | None = None
    """The last one that built."""
    tools: str = ""
    """What the kept outputs were made with. Empty while a build runs, and after one that was cut short."""
    environment: str = ""
    namesakes: str | None = None
    headers_moved: bool = False
    timings: Timings = Timings()


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tree = Tree(folder / "tree", folder / "indexes")
        self.submodules = folder / "submodules"
        self.log = folder / "build.log"
        self.ccache = folder / "ccache"
        self._programs = folder / "bin"
        self._environment = folder / "venv"
        self._wheels = folder / "wheels"
        self._home = folder / "home"
        self._temporary = folder / "tmp"

    @property
    def state(self) -> WorkspaceState:
        try:
            return WorkspaceState.model_validate_json((self.folder / "state.json").read_bytes())
        except (OSError, ValidationError):
            return WorkspaceState()

    def note(self, **changes: object) -> None:
        write_atomically(self.folder / "state.json", self.state.but(**changes).model_dump_json())

    def install(self, toolchain: Toolchain, prefix: Path, python: str, packages: Sequence[Path]) -> str:
        """Put the tools in place, and return a name for them."""
        toolchain.write_programs(self._programs)
        environment = digest(prefix, packages)
        if self.state.environment != environment:
            self.note(environment="")
            remove_tree(self._environment)
            remove_tree(self._home)
            assemble(self._environment, prefix, python, packages)
            self.note(environment=environment)
        site_packages = environment_at(self._environment, prefix, python).site_packages
        for name, text in PLUGIN_FILES.items():
            write_atomically(site_packages / name, text)
        write_atomically(site_packages / f"{PLUGIN}.py", PLUGIN_SOURCE.read_text(encoding="utf-8"))
        return digest(environment, toolchain.prefixes)

    def watch_headers(self, sources: SourceTree) -> None:
        """ccache's fast mode cannot see a new header hide one of the same name, so that ends its use."""
        headers = {path: os.path.basename(path) for path in sources.files if path.endswith(HEADERS)}
        counts = Counter(headers.values())
        namesakes = digest(sorted(path for path, name in headers.items() if counts[name] > 1))
        state = self.state
        moved = state.headers_moved or state.namesakes not in (None, namesakes)
        self.note(namesakes=namesakes, headers_moved=moved)

    def new_job(self, entry: EntryPoint, profile: BuildProfile, prefixes: Sequence[Path]) -> BuildJob:
        """A job that starts with no wheel, log or temporary file of an earlier one."""
        remove_tree(self._wheels)
        remove_tree(self._temporary)
        self.log.unlink(missing_ok=True)
        writable = (self.tree.folder, self.ccache, self._wheels, self._home, self._temporary)
        for folder in writable:
            folder.mkdir(exist_ok=True)
        bytecode = self._home / "bytecode"
        variables = {
            "PATH": f"{self._programs}:{self._environment / 'bin'}:{SYSTEM_PATH}",
            "HOME": str(self._home),
            "TMPDIR": str(self._temporary),
            "USER": "builder",
            "LANG": "C.UTF-8",
            "WHEEL_DIR": str(self._wheels),
            "CCACHE_DIR": str(self.ccache),
            "CCACHE_TEMPDIR": str(self._temporary),
            "CCACHE_MAXSIZE": CCACHE_CAP,
            "GIT_CEILING_DIRECTORIES": str(self.folder),
            "PIP_NO_INDEX": "1",
            "PYTHONHASHSEED": "0",
            "PYTHONUNBUFFERED": "1",
            # The environment is read-only, and compiling setuptools anew takes longer than a small build.
            "PYTHONPYCACHEPREFIX": str(bytecode),
        }
        if self.state.headers_moved:
            variables["CCACHE_NODIRECT"] = "1"
        return BuildJob(
            workspace=self.folder,
            # Bytecode is checked by size and whole seconds, too coarse for the tree's own build scripts.
            script=f"rm -rf {shlex.quote(f'{bytecode}{self.tree.folder}')}\n{entry.command}",
            folder=self.tree.folder,
            variables=variables | compiler_variables() | entry.variables | profile.variables,
            readable=(self._programs, self._environment, *prefixes),
            writable=writable,
            log=self.log,
        )

    def wheels(self) -> list[Path]:
        return [path for path in self._wheels.glob("*.whl") if path.is_file() and not path.is_symlink()]
