"""What counts as a secret, and how it is kept out of all that is shown or stored.

Some secrets are known by their shape, such as the password in an address. The others are known by their
value, for as long as `hiding` is in force. Runs are judged on their real output, and masked afterwards.
"""

import base64
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from pydantic import BaseModel

from torchbisect.core.errors import BisectError
from torchbisect.core.values import digest

T = TypeVar("T")
HIDDEN = "***"
SEAL = "<hidden:"
# Anything shorter turns up in ordinary text by chance.
SHORTEST = 4
SHORTEST_TOKEN = 8
# A message may be cut off inside a secret. This much of its beginning identifies a long one.
BEGINNING = 10
ELIDED = 6

_SHAPES = (
    # The user and password of an address. People leave `@` and `/` in a password unescaped.
    r"(?<=://)(?!git@|\*\*\*@)(?:[^/?#\s\"<>]{1,4000}|[^/\s:@\"<>\[]{1,200}:(?!\d+[/?#])[^\s\"<>,]{1,200})(?=@)",
    r"(?P<kept>[?&](?i:[\w.-]{0,40}(?:token|secret|passw(?:or)?d|signature|credential|api[_-]?key|access[_-]?key)"
    r"|key|sig|auth|pwd|jwt)=)[\w%+/=~-]+(?:\.[\w%+/=~-]+)*",
    r"(?P<kept_header>(?i:authorization: ?(?:bearer|basic|token) |x-api-key: ?))[\w.~+/=-]{8,}",
    r"(?P<kept_path>/t/)[a-z]{2}-[0-9a-f-]{36}",
    r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|hf_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,})",
)
_SHAPE = re.compile("|".join(_SHAPES))
_SECRET_NAME = re.compile(
    r"(?i)(?:token|secret|passw(?:or)?d|passphrase|credentials?|apikey|(?:^|[_-])(?:key|pass|auth|pat|pin))$"
    r"|(?:^|[_-])(?:secrets?|passw(?:or)?d|creds?|credentials?|licen[sc]e|salt|cookie|(?:api|private|access)[_-]key)(?:[_-]|$)"
)
_SETTING_NAME = re.compile(
    r"_?(?:PY)?TORCH.*|PYTHON.*|PYTEST_.*|(?:OMP|KMP|GOMP|MKL|MKLDNN|DNNL|ONEDNN|OPENBLAS|ATEN|CUDA|CUBLAS|CUDNN"
    r"|NVIDIA|NCCL|GLOO|TRITON|MALLOC|GLIBC|LC|LD)_.*|LANG|TZ|PATH|CC|CXX|C(?:XX)?FLAGS|MPLBACKEND"
    r"|(?:.*_)?(?:MODE|BACKEND|DEVICES?|DTYPE|LEVEL|VERBOSITY|LOGS|THREADS|SEED|SIZE|VERSION|DIR|HOME|CACHE)"
)
_SWITCH = re.compile(r"(?i)|\d{1,4}|true|false|yes|no|on|off|none|auto")
_PLAIN_VALUE = re.compile(
    r"(?i)-?\d{1,6}(?:[.,:]\d{1,6})*|cpu|cuda(?::\d)?|debug|info|warning|error|https?://[\w.:-]+/?"
)
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?:([A-Za-z_]\w*) ?= ?|--([\w-]+)[= ])(?:"([^"\n]*)"|'([^'\n]*)'|([^\s"'$-][^\s;]*))"""
)
_SEAL = re.compile(rf"{SEAL}(\w*)>")
# The fields of a verdict that hold versions, hashes, names and codes, in which a secret can only be a coincidence.
_EXACT = re.compile(
    r"\w*_codes?|status|state|change|evidence|proved_by|missing_check|result|via|stage|sandbox|backend|machine"
    r"|packages?|version|releases|nightlies|between|reported|environment|held|wheels|pins|python|as_of|variant"
    r"|commit|commit_range|suspects|likely|hash|picked_from|first_release|date|label|ending"
    # These were masked word by word, before they were quoted.
    r"|command|shells"
)

_in_force: list["Secrets"] = []


class Secrets:
    """Values that must not be shown."""

    def __init__(
        self, variables: Iterable[str] = (), addresses: Iterable[str] = (), settings: Iterable[str] = ()
    ) -> None:
        """`variables` are the repro's, as NAME=VALUE. `settings` are command lines and `.env` files."""
        settings = list(settings)
        pairs = [text.partition("=")[::2] for text in variables]
        own = {value for name, value in pairs if not is_ordinary(name, value)}
        for found in (each for text in settings for each in _ASSIGNMENT.finditer(text)):
            name, value = found[1] or found[2], found[found.lastindex or 0]
            if _SECRET_NAME.search(name) and len(value) >= SHORTEST_TOKEN:
                own.add(value)
        own.update(part for text in (*dict(pairs).values(), *settings) for part in _credentials(text))
        self.of_the_repro = _spellings(own)
        """A run can print these, and whoever repeats it has them too."""
        tokens = [
            value
            for name, value in os.environ.items()
            if _SECRET_NAME.search(name) and len(value) >= SHORTEST_TOKEN and not os.path.exists(value)
        ]
        configured = (
            value for name, value in os.environ.items() if re.search("(?i)^BISECT_|INDEX|PROXY", name)
        )
        passwords = [part for text in (*addresses, *configured) for part in _credentials(text)]
        self.values = self.of_the_repro | _spellings((*tokens, *passwords))


def secrets_set_by(variables: Iterable[Mapping[str, str]]) -> Secrets:
    """Of a report's own variables, only those that are named as secrets."""
    return Secrets(settings=(f"{name}={value}" for each in variables for name, value in each.items()))


@contextmanager
def hiding(secrets: Secrets) -> Iterator[None]:
    """Have these masked in every thread, and in the message of an error that leaves the block."""
    _in_force.append(secrets)
    try:
        yield
    except BisectError as error:
        error.args = (mask(str(error)),)
        raise
    finally:
        _in_force.remove(secrets)


def is_ordinary(name: str, value: str) -> bool:
    """Whether a variable is a plain setting. Any other is taken for a secret, whatever its name."""
    if _SECRET_NAME.search(name):
        return bool(_SWITCH.fullmatch(value))
    return bool(_SWITCH.fullmatch(value) or _PLAIN_VALUE.fullmatch(value) or _SETTING_NAME.fullmatch(name))


def mask(text: str) -> str:
    return _replace(text, _known(), lambda _: HIDDEN)


def mask_shapes(text: str) -> str:
    """For names, versions and paths, which may equal a secret's value by chance."""
    return _replace(text, frozenset(), lambda _: HIDDEN)


def mask_variable(text: str) -> str:
    """NAME=VALUE as it may be shown, however short the value is."""
    name, equals, value = text.partition("=")
    if not equals:
        return text if re.fullmatch(r"[A-Z_]+", text) else HIDDEN
    return mask(text) if is_ordinary(name, value) else f"{name}={HIDDEN}"


def masked(value: T) -> T:
    """A verdict, a run or other data with every text masked."""
    known = _known()

    def change(text: str, field: str) -> str:
        return mask_shapes(text) if _EXACT.fullmatch(field) else _replace(text, known, lambda _: HIDDEN)

    return _with_texts(value, change)  # type: ignore[no-any-return]


def has_secret_shape(text: str) -> bool:
    return bool(_SHAPE.search(text))


def sealed(value: T, key: str) -> T:
    """A run as it may be stored under `key`, from which `unsealed` restores it exactly or not at all."""
    known, restorable = _known(), _restorable(key)
    names = {secret: name for name, secret in restorable.items()}
    return _with_texts(  # type: ignore[no-any-return]
        value,
        lambda text, field: (
            text
            if field == "ending"
            else _replace(text, known, lambda secret: f"{SEAL}{names.get(secret, '')}>")
        ),
    )


def unsealed(value: T, key: str) -> T:
    """Raises `KeyError` if it held a secret that is not at hand."""
    restorable = _restorable(key)
    return _with_texts(value, lambda text, _: _restored(text, restorable))  # type: ignore[no-any-return]


def sealed_text(text: str, source: str) -> str:
    """A text from an index, as it may be stored. Only the secrets in the addresses of `source` can be restored."""
    names = {secret: name for name, secret in _named(_shaped(source), source).items()}
    return _replace(text, frozenset(), lambda secret: f"{SEAL}{names.get(secret, '')}>")


def unsealed_text(text: str, source: str) -> str:
    return _restored(text, _named(_shaped(source), source))


def _known() -> frozenset[str]:
    return frozenset().union(*(each.values for each in tuple(_in_force)))


def _restorable(key: str) -> dict[str, str]:
    return _named((value for each in tuple(_in_force) for value in each.of_the_repro), key)


def _named(secrets: Iterable[str], salt: str) -> dict[str, str]:
    return {digest(salt, secret)[:8]: secret for secret in secrets}


def _restored(text: str, secrets: Mapping[str, str]) -> str:
    return _SEAL.sub(lambda seal: secrets[seal[1]], text)


def _shaped(text: str) -> Iterator[str]:
    return (found[0].removeprefix(_kept(found)) for found in _SHAPE.finditer(text))


def _kept(found: re.Match[str]) -> str:
    return found["kept"] or found["kept_path"] or found["kept_header"] or ""


def _credentials(text: str) -> Iterator[str]:
    """The secrets in an address, as they may turn up apart from it."""
    for secret in _shaped(text):
        user, colon, password = unquote(secret).partition(":")
        parts = [
            secret,
            secret.partition(":")[2],
            password,
            base64.b64encode(f"{user}:{password}".encode()).decode(),
        ]
        # A token may stand in the user's place.
        parts += [user] if not colon or len(user) >= 2 * SHORTEST_TOKEN else []
        yield from (part for part in parts if len(part) >= SHORTEST_TOKEN)


def _spellings(values: Iterable[str]) -> frozenset[str]:
    """Each as it is, and as Python, JSON, an address or a message of one line would write it."""
    found = set()
    for value in values:
        found |= {value, value.strip(), repr(value)[1:-1], json.dumps(value)[1:-1], " ".join(value.split())}
        found.add(quote(value, safe="", errors="replace"))
        found.update(line.strip() for line in value.splitlines() if len(line.strip()) >= SHORTEST_TOKEN)
    return frozenset(each for each in found if len(each) >= SHORTEST)


@lru_cache(maxsize=8)
def _pattern(values: frozenset[str]) -> re.Pattern[str]:
    whole, beginnings, elided = [], [], []
    for value in sorted(values, key=len, reverse=True):
        # A word, a number or a short value may also be a part of a longer word, a version or a hash.
        is_common = len(value) < SHORTEST_TOKEN or (len(value) < 12 and (value.isalpha() or value.isdigit()))
        whole.append(
            rf"(?<![^\W_])(?<!\d\.){re.escape(value)}(?![^\W_]|\.\d)" if is_common else re.escape(value)
        )
        if len(value) > BEGINNING and re.fullmatch(r"[\w+=-]+", value[:BEGINNING]):
            starts = (re.escape(value[:end]) for end in range(min(len(value) - 1, 300), BEGINNING - 1, -1))
            beginnings.append(
                rf"(?={re.escape(value[:BEGINNING])})(?:{'|'.join(starts)})(?=…|\.\.\.|\W{{0,2}}$)"
            )
        if len(value) > 2 * ELIDED:
            # pytest leaves out the middle of a long value, and shows both of its ends.
            sizes = range(min(len(value) - 1, 150), ELIDED - 1, -1)
            heads = "|".join(re.escape(value[:size]) for size in sizes)
            tails = "|".join(re.escape(value[-size:]) for size in sizes)
            elided += [rf"(?={re.escape(value[:ELIDED])})(?:{heads})\.\.\.(?:{tails})"]
    return re.compile("|".join((*whole, *elided, *_SHAPES, *beginnings)))


def _replace(text: str, values: frozenset[str], by: Callable[[str], str]) -> str:
    return _pattern(values).sub(lambda found: _kept(found) + by(found[0].removeprefix(_kept(found))), text)


def _with_texts(value: Any, change: Callable[[str, str], str], field: str = "") -> Any:
    """`change` is given each text, and the name of the field that holds it."""
    if isinstance(value, str):
        return change(value, field)
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return value.model_copy(
            update={name: _with_texts(getattr(value, name), change, name) for name in fields}
        )
    if isinstance(value, dict):
        return {key: _with_texts(each, change, field) for key, each in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_with_texts(each, change, field) for each in value)
    return value
