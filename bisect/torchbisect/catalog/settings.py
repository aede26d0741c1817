"""The general package index, settled once because uv and pip do not read each other's settings."""

import configparser
import os
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from torchbisect.options import Options


def general_index(options: Options) -> str:
    chosen = options.index_url or next((url for url in _settings() if url), None)
    if chosen is None:
        from pypi_simple import PYPI_SIMPLE_ENDPOINT

        chosen = PYPI_SIMPLE_ENDPOINT
    return chosen.rstrip("/") + "/"


def _settings() -> Iterator[str | None]:
    # uv lets an index be written NAME=URL.
    name, _, address = os.environ.get("UV_DEFAULT_INDEX", "").partition("=")
    yield name if "://" in name else address
    yield os.environ.get("UV_INDEX_URL")
    yield os.environ.get("PIP_INDEX_URL")
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    for path in (os.environ.get("UV_CONFIG_FILE"), config / "uv/uv.toml", "/etc/uv/uv.toml"):
        yield _from_uv_file(Path(path)) if path else None
    for path in (
        os.environ.get("PIP_CONFIG_FILE"),
        Path(sys.prefix, "pip.conf"),
        config / "pip/pip.conf",
        Path.home() / ".pip/pip.conf",
        "/etc/pip.conf",
        "/etc/xdg/pip/pip.conf",
    ):
        yield _from_pip_file(Path(path)) if path else None


def _from_uv_file(path: Path) -> str | None:
    with suppress(OSError, ValueError, AttributeError, KeyError):
        settings = tomllib.loads(path.read_text())
        defaults = [index["url"] for index in settings.get("index", []) if index.get("default")]
        found = [*defaults, settings.get("index-url"), settings.get("pip", {}).get("index-url")]
        return next((str(url) for url in found if url), None)
    return None


def _from_pip_file(path: Path) -> str | None:
    parser = configparser.RawConfigParser()
    with suppress(configparser.Error, UnicodeError):
        parser.read(path)
    keys = [(section, key) for section in ("install", "global") for key in ("index-url", "index_url")]
    return next((parser.get(*key) for key in keys if parser.has_option(*key)), None)
