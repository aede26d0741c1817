"""Resolving dependencies with uv."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import threading
import tomllib
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from torchbisect.cache.cache import Cache
from torchbisect.catalog.memos import remembered
from torchbisect.catalog.tags import best_fit, latest_patch, other_glibc
from torchbisect.core.errors import Fault, NoRoom, Stopped, Unavailable
from torchbisect.core.values import Value

# How far a dependency's date is lifted, step by step, when its own date hides every wheel.
LIFTS = (timedelta(days=45), timedelta(days=550), timedelta(days=36500))
UNDATED = "The index gives no upload dates, so dependencies are the newest that fit, and not those of the release's day."
# The N of each manylinux_2_N that uv can resolve for.
_GLIBCS = (17, 28, *range(31, 41))
_NAME = r"`?([A-Za-z0-9][\w.-]*[A-Za-z0-9])`?"
_HIDDEN = re.compile(
    rf"no versions? of {_NAME}|only {_NAME}[^ ]* (?:is|are) available|following versions of {_NAME}"
    rf"|[Ww]heels are (?:required|available) for {_NAME}|{_NAME} was filtered by"
    rf"|{_NAME}(?:[<>=!~][^ ]*)? ha(?:s|ve) no (?:usable )?wheels"
)
# Settings that only say how to reach a server. All of uv's others could change what is resolved.
_KEPT_SETTINGS = ("UV_SYSTEM_CERTS", "UV_NATIVE_TLS", "UV_INSECURE_HOST", "UV_HTTP_", "UV_KEYRING_PROVIDER")


class Locked(Value):
    """One exact wheel."""

    name: str
    version: str
    url: str
    sha256: str | None = None
    size: int | None = None

    @property
    def identity(self) -> str:
        """The same on every machine and mirror."""
        return self.sha256 or _filename(self.url)


class Resolution(Value):
    wheels: tuple[Locked, ...] = ()
    notes: tuple[str, ...] = ()


class Uv:
    def __init__(self, cache: Cache, index_url: str, stop: threading.Event | None = None) -> None:
        self.cache, self.index_url, self.stop = cache, index_url, stop or threading.Event()

    def resolve(
        self,
        requirements: Sequence[str],
        *,
        python: str,
        as_of: date,
        overrides: Sequence[str] = (),
        excludes: Sequence[str] = (),
    ) -> Resolution:
        """Wheels for `requirements` as the index stood on `as_of`, leaving out the `excludes` packages."""
        if not requirements:
            return Resolution()
        lists = {
            "requirements": sorted(requirements),
            "overrides": sorted(overrides),
            "excludes": sorted(excludes),
        }
        settled = as_of < date.today() - timedelta(days=1)
        text = remembered(
            self.cache,
            "resolutions",
            (self.index_url, python, as_of, lists, *_platform_flags()),
            lambda: self._resolve(lists, python, as_of).model_dump_json(),
            max_age=None if settled else 3600,
        )
        return Resolution.model_validate_json(text)

    def _resolve(self, lists: dict[str, list[str]], python: str, as_of: date) -> Resolution:
        asked = map(Requirement, lists["requirements"] + lists["overrides"])
        # An exact pin names its version, so no date has a say in it.
        exact = {
            canonicalize_name(each.name) for each in asked if re.fullmatch(r"==[^*,]+", str(each.specifier))
        }
        lifts: dict[str, int] = {}
        while True:
            dates = [f"--exclude-newer={_end_of(as_of)}"]
            for name, level in (lifts | dict.fromkeys(exact, len(LIFTS) - 1)).items():
                dates.append(f"--exclude-newer-package={name}={_end_of(as_of + LIFTS[level])}")
            failed, output = self._compile(lists, python, dates)
            if not failed:
                wheels = _read_lock(output, python)
                notes = [
                    f"{wheel.name} had no usable wheel on the release's date, so {wheel.version} was used."
                    for wheel in wheels
                    if wheel.name in lifts
                ]
                return Resolution(wheels=wheels, notes=tuple(notes))
            if "missing an upload date" in output or "no publish time" in output:
                return self._resolve_undated(lists, python)
            hidden = {canonicalize_name(found[found.lastindex or 0]) for found in _HIDDEN.finditer(output)}
            liftable = {name for name in hidden - exact if lifts.get(name, -1) < len(LIFTS) - 1}
            if not liftable:
                raise _unsolvable(output, python)
            lifts |= {name: lifts.get(name, -1) + 1 for name in liftable}

    def _resolve_undated(self, lists: dict[str, list[str]], python: str) -> Resolution:
        failed, output = self._compile(lists, python, [])
        if failed:
            raise _unsolvable(output, python)
        return Resolution(wheels=_read_lock(output, python), notes=(UNDATED,))

    def _compile(self, lists: dict[str, list[str]], python: str, dates: list[str]) -> tuple[bool, str]:
        with (
            self.cache.workspace("uv/metadata", alone=False) as home,
            tempfile.TemporaryDirectory() as folder,
        ):
            words = ["compile", "--format=pylock.toml", "--no-header", f"--cache-dir={home}", *dates]
            for kind, lines in lists.items():
                Path(folder, f"{kind}.txt").write_text("\n".join(lines))
                if lines:
                    words.append(f"{kind}.txt" if kind == "requirements" else f"--{kind}={kind}.txt")
            failed, output = self._run(words, python, Path(folder))
        if failed and "No solution found" not in output:
            raise Fault(f"The package index could not be read: {_cause(output)}.")
        return failed, output

    def _run(self, words: list[str], python: str, folder: Path) -> tuple[bool, str]:
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("UV_", "VIRTUAL_ENV", "CONDA_")) or name.startswith(_KEPT_SETTINGS)
        }
        # In a variable, because the address may hold a password and command lines are public.
        variables |= {"UV_DEFAULT_INDEX": self.index_url, "TMPDIR": str(folder), "UV_NO_WRAP": "1"}
        command = [find_uv_bin(), "pip", *words, "--no-config", "--color=never", "--only-binary=:all:"]
        command += [
            f"--python={sys.executable}",
            f"--python-version={latest_patch(python)}",
            *_platform_flags(),
        ]
        with subprocess.Popen(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            while True:
                try:
                    output, complaints = process.communicate(timeout=0.2)
                    break
                except subprocess.TimeoutExpired:
                    if self.stop.is_set():
                        process.kill()
                        raise Stopped from None
        if self.stop.is_set() and process.returncode:
            raise Stopped
        if "No space left" in complaints:
            raise NoRoom(
                "The disk that holds the cache is full: free some space or move it with --cache-dir."
            )
        return (True, complaints) if process.returncode else (False, output)


def _platform_flags() -> list[str]:
    if (glibc := other_glibc()) is None:
        return []
    nearest = max((each for each in _GLIBCS if each <= glibc), default=_GLIBCS[0])
    return [f"--python-platform={platform.machine()}-manylinux_2_{nearest}"]


def _read_lock(text: str, python: str) -> tuple[Locked, ...]:
    locked = []
    for package in tomllib.loads(text).get("packages", []):
        files = {_filename(file["url"]): file for file in package.get("wheels") or [package["archive"]]}
        file = files[best_fit(files, python) or next(iter(files))]
        locked.append(
            Locked(
                name=package["name"],
                version=package["version"],
                url=file["url"],
                sha256=file.get("hashes", {}).get("sha256"),
                size=file.get("size"),
            )
        )
    return tuple(locked)


def _filename(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def _end_of(day: date) -> str:
    return f"{day.isoformat()}T23:59:59Z"


def _unsolvable(output: str, python: str) -> Unavailable:
    because = re.search(r"Because (.+?)(?:, we can conclude|\.\s|\.$)", " ".join(output.split()))
    return Unavailable(
        f"It cannot be installed for Python {python}: {because[1][:300] if because else _cause(output)}."
    )


def _cause(output: str) -> str:
    """The innermost of the causes that uv lists."""
    lines = [line.strip(" │├╰─▶×") for line in output.splitlines()]  # noqa: RUF001
    lines = [line for line in lines if line and not line.startswith(("warning", "hint", "Using", "Resolved"))]
    return re.sub(r"^(Caused by|cause|error): ", "", lines[-1]).rstrip(".") if lines else "uv gave no reason"
