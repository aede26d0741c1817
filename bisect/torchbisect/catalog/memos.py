"""Memos of what an index said, with no password in them."""

from collections.abc import Callable
from contextlib import suppress

from torchbisect.cache.cache import Cache
from torchbisect.core.masking import has_secret_shape, sealed_text, unsealed_text

KINDS = ("pages", "metadata", "resolutions")


class _NotStorable(Exception):
    """It carries a text with a secret that only the index knows, such as a link's signature."""


def remembered(
    cache: Cache, kind: str, key: object, make: Callable[[], str], max_age: float | None = None
) -> str:
    """As `Cache.memo`. The secrets of the addresses in `key` are left out on writing and put back on reading."""
    assert kind in KINDS
    source = str(key)

    def make_sealed() -> str:
        stored = sealed_text(text := make(), source)
        with suppress(KeyError):
            if unsealed_text(stored, source) == text:
                return stored
        raise _NotStorable(text)

    try:
        return unsealed_text(cache.memo(kind, key, make_sealed, max_age=max_age), source)
    except _NotStorable as fresh:
        return str(fresh)


def drop_exposed(cache: Cache) -> None:
    """Remove the memos in which an earlier release stored a password. Each is looked at once."""
    stamp = cache.root / "memos" / "screened"
    since = stamp.stat().st_mtime_ns if stamp.exists() else 0
    with suppress(OSError):
        for path in (path for kind in KINDS for path in stamp.parent.glob(f"{kind}/*")):
            with suppress(FileNotFoundError):
                if path.stat().st_ctime_ns >= since and has_secret_shape(path.read_text("utf-8", "replace")):
                    path.unlink()
        stamp.touch()
