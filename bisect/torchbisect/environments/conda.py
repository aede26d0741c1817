"""Interpreters and compilers of any era, from conda-forge."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from torchbisect.cache import Cache, remove_tree
from torchbisect.environments.bytecode import refresh_standard_library
from torchbisect.errors import Fault, Unavailable
from torchbisect.values import digest

INTERPRETER_BYTES = 400 * 2**20


def python_spec(python: str) -> str:
    """The ordinary CPython build: neither PyPy nor, from 3.13, the free-threaded one."""
    minor = int(python.split(".")[1])
    return f"python {python}.* " + (f"*_cp3{minor}" if minor >= 13 else "*cpython" if minor >= 6 else "*")


@contextmanager
def conda_prefix(cache: Cache, specs: Sequence[str], estimate: int = INTERPRETER_BYTES) -> Iterator[Path]:
    """Hold a prefix with `specs` installed. It only works at this path, so mount it at the same one."""
    with cache.entry(
        f"conda/{digest(sorted(specs))}", lambda at: _install(specs, at), estimate=estimate
    ) as path:
        yield path


def _install(specs: Sequence[str], prefix: Path) -> None:
    import rattler
    from rattler.exceptions import SolverError

    # Downloads live inside the entry and go once linked, so the cache's cap covers everything.
    downloads = prefix / ".downloads"
    channel = os.environ.get("BISECT_CONDA_CHANNEL", "conda-forge")

    async def solve_and_install() -> None:
        records = await rattler.solve(
            [channel],
            list(specs),
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)

    wanted = ", ".join(spec.replace(".*", "").split(" *")[0] for spec in specs)
    try:
        asyncio.run(solve_and_install())
    except SolverError:
        raise Unavailable(f"conda-forge has no {wanted} for this platform.") from None
    except Exception as error:  # rattler's errors share no base class
        reason = str(error).strip().partition("\n")[0]
        raise Fault(f"{wanted} could not be fetched from conda-forge: {reason}.") from None
    remove_tree(downloads)
    refresh_standard_library(prefix)
