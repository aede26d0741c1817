"""A program that installs conda specs into a prefix: `python -m ... PREFIX SPEC...`.

It ends, with all that it started, when its standard input closes. So it never outlives its parent.
"""

import os
import shutil
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from torchbisect.environments.bytecode import refresh_standard_library

UNSOLVABLE = 3


def install(prefix: Path, specs: Sequence[str]) -> int:
    import asyncio

    import rattler
    from rattler.exceptions import SolverError

    # Downloads live inside the entry and go once linked, so the cache's cap covers everything.
    downloads = prefix / ".downloads"

    async def solve_and_install() -> None:
        records = await rattler.solve(
            [os.environ.get("BISECT_CONDA_CHANNEL", "conda-forge")],
            list(specs),
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except SolverError:
        return UNSOLVABLE
    except Exception as error:  # rattler's errors share no base class
        print(str(error).strip().partition("\n")[0], file=sys.stderr, flush=True)
        return 1
    shutil.rmtree(downloads)
    refresh_standard_library(prefix)
    return 0


def _end_with_input() -> None:
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_input, daemon=True).start()
    # rattler's threads may still be running, and must not meet an interpreter that is shutting down.
    os._exit(install(Path(sys.argv[1]), sys.argv[2:]))
