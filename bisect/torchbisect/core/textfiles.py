"""Text in whichever encoding an editor or a shell's redirection left it."""

from pathlib import Path

import chardet

from torchbisect.core.errors import BadInput

MAX_BYTES = 1_000_000
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decoded(data: bytes) -> str:
    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=MAX_BYTES)
    return data.decode(found["encoding"] or "utf-8", "replace")


def read_text_file(path: Path, largest: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(largest + 1)
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > largest:
        raise BadInput(f"{path} is larger than {largest // 10**6} MB, which is the limit.")
    return decoded(data).replace("\r\n", "\n").replace("\r", "\n")
