"""Environments as hard links into a store that holds each wheel once."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import MappingProxyType
from urllib.parse import urlsplit
from urllib.request import url2pathname

from torchbisect.cache.cache import Cache
from torchbisect.catalog.http import open_session
from torchbisect.core.probe import Environment
from torchbisect.core.values import digest
from torchbisect.environments.conda import conda_prefix, python_spec
from torchbisect.environments.download import Target, install
from torchbisect.environments.traffic import Traffic
from torchbisect.environments.uv import Locked, Uv

UNPACKED_PER_PACKED = 3
PARALLEL_DOWNLOADS = 6
Hollow = Mapping[str, tuple[str, ...]]
"""By package, how the names of the libraries begin whose GPU code may be left out."""
WHOLE: Hollow = MappingProxyType({})


def wheel_entry(wheel: Locked) -> str:
    origin: list[object] = [None if wheel.sha256 else wheel.url]
    if not wheel.sha256 and wheel.url.startswith("file:"):
        # A wheel on this machine may be built again under the same name.
        with suppress(OSError):
            status = os.stat(url2pathname(urlsplit(wheel.url).path))
            origin += [status.st_size, status.st_mtime_ns]
    return f"wheels/{wheel.name}-{digest(wheel.identity, *origin)}"


def entry_for(cache: Cache, wheel: Locked, hollow: Hollow) -> str:
    """The whole wheel serves every run, so a hollow one is used only where that is absent."""
    whole, libraries = wheel_entry(wheel), hollow.get(wheel.name)
    return f"wheels/{wheel.name}-{digest(whole, libraries)}" if libraries and not cache.has(whole) else whole


@contextmanager
def held_wheels(
    uv: Uv,
    wheels: Sequence[Locked],
    *,
    traffic: Traffic | None = None,
    guess: bool = False,
    hollow: Hollow = WHOLE,
) -> Iterator[list[Path]]:
    """Hold each wheel's unpacked folder, which suits any Python. Those that are absent come side by side."""
    names = {wheel: entry_for(uv.cache, wheel, hollow) for wheel in wheels}
    with ExitStack() as held, open_session(uv.stop) as session:

        def make(wheel: Locked, folder: Path) -> None:
            libraries = () if names[wheel] == wheel_entry(wheel) else hollow[wheel.name]
            target = Target(folder, partial(uv.cache.reserve, folder), libraries)
            with (traffic or Traffic()).transfer(wheel, uv.stop, guess=guess) as transfer:
                install(wheel, target, session, uv.index_url, transfer)

        def hold(wheel: Locked) -> Path:
            # This much is sure to be needed. The rest is reserved once the wheel's list of files is known.
            estimate = (wheel.size or 0) // 2
            return held.enter_context(uv.cache.entry(names[wheel], partial(make, wheel), estimate=estimate))

        # What is already here is held first, or making room for the rest could evict it.
        folders = {wheel: hold(wheel) for wheel in wheels if uv.cache.has(names[wheel])}
        absent = sorted(
            (wheel for wheel in wheels if wheel not in folders), key=lambda wheel: -(wheel.size or 0)
        )
        with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
            folders |= zip(absent, pool.map(hold, absent), strict=True)
        yield [folders[wheel] for wheel in wheels]


@contextmanager
def held_interpreter(cache: Cache, python: str, *, host_will_do: bool) -> Iterator[Path]:
    """The prefix of a Python. The host's own cannot be mounted, as it needs the host's libraries."""
    host = Path(sys.base_prefix)
    if (
        host_will_do
        and python == "{}.{}".format(*sys.version_info)
        and (host / f"bin/python{python}").exists()
    ):
        yield host
    else:
        with conda_prefix(cache, [python_spec(python)]) as prefix:
            yield prefix


def environment_at(root: Path, prefix: Path, python: str) -> Environment:
    return Environment(
        root=root, site_packages=root / f"lib/python{python}/site-packages", mounts=(root, prefix)
    )


def assemble(root: Path, prefix: Path, python: str, folders: Sequence[Path]) -> Environment:
    """Make a virtual environment at `root`. Its files are shared: unlink one before writing it."""
    environment = environment_at(root, prefix, python)
    environment.site_packages.mkdir(parents=True)
    (root / "bin").mkdir()
    (root / "lib64").symlink_to("lib")
    (root / "pyvenv.cfg").write_text(f"home = {prefix / 'bin'}\ninclude-system-site-packages = false\n")
    for name in ("python", "python3", f"python{python}"):
        (root / "bin" / name).symlink_to(prefix / f"bin/python{python}")
    for folder in folders:
        _link_tree(str(folder), str(environment.site_packages), leave_out="bin")
        for script in (folder / "bin").glob("*"):
            _place_script(script, root / "bin" / script.name)
    return environment


def _link_tree(source: str, target: str, leave_out: str = "") -> None:
    os.makedirs(target, exist_ok=True)
    with os.scandir(source) as entries:
        for entry in entries:
            if entry.name == leave_out:
                continue
            if entry.is_dir(follow_symlinks=False):
                _link_tree(entry.path, f"{target}/{entry.name}")
                continue
            try:
                os.link(entry.path, f"{target}/{entry.name}", follow_symlinks=False)
            except FileExistsError:
                continue  # namespace packages ship the same __init__.py several times


def _place_script(script: Path, target: Path) -> None:
    if not script.is_file() or target.is_symlink() or target.exists():
        return
    with script.open("rb") as file:
        is_script = file.read(2) == b"#!"
    if not is_script:
        os.link(script, target)
        return
    # Wheels that uv unpacked name the host's interpreter, in an `exec` line when its path is long.
    host = rb"\A#!(?:.*python.*\n|/bin/sh\n'''exec' .*\n' '''\n)"
    target.write_bytes(re.sub(host, b"#!/usr/bin/env python\n", script.read_bytes()))
    target.chmod(0o755)
