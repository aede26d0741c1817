"""What `conda list` and `conda env export` print."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import yaml

# Only Python packages whose name on conda's channels differs from the one on an index.
_NAMES = {
    "pytorch": "torch",
    "pytorch-cpu": "torch",
    "pytorch-gpu": "torch",
    "torchtriton": "triton",
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "numpy-base": "numpy",
    "pytables": "tables",
    "python-graphviz": "graphviz",
    "python-tzdata": "tzdata",
    "python-xxhash": "xxhash",
    "seaborn-base": "seaborn",
}
_PUBLIC = re.compile(
    r"(?:.*/)?(?:|pypi|defaults|main|anaconda|conda-forge|bioconda|pytorch(?:-nightly|-test)?|nvidia|huggingface|pyg"
    r"|intel|fastai|rapidsai)"
)
# A list without builds does not say which packages are Python's. These are the usual ones that are not.
_NATIVE = re.compile(
    r"_.*|lib(?!rosa|cst|clang$).*|cuda.*|ld_impl.*|xorg-.*|python(?:_abi)?|blas|bzip2|ca-certificates|cpuonly|cudnn"
    r"|expat|ffmpeg|freetype|giflib|gmp|gnutls|icu|intel-openmp|jpeg|lame|lcms2|lerc|llvm-openmp|lz4-c|mkl|mpc|mpfr"
    r"|ncurses|nettle|openh264|openjpeg|openssl|pytorch-(?:cuda|mutex)|readline|sqlite|tbb|tk|tzdata|xz|yaml|zlib|zstd"
)
_TABLE = re.compile(r"^# (?:packages in environment at |Name +Version +Build)", re.M)
_ROW = re.compile(r"([\w.-]+) +(\d\S*)(?: +(\S+))?(?: +(\S+))?")
_SPEC = re.compile(r"(?:(\S+)::)?([\w.-]+)==?(\d[^=\s*]*)(?:=(\S+))?")
_EXPORTED = re.compile(r"^# (?:\$ conda create --name|platform: )|^[\w.-]+=\d[^=\s]*=\w+$", re.M)
_ENVIRONMENT = re.compile(r"^dependencies: *\n\s*[-#]", re.M)
_LARGEST_YAML = 100_000


class CondaPackage(NamedTuple):
    name: str
    version: str
    build: str
    channel: str

    @property
    def distribution(self) -> str:
        """Its name on an index, or nothing if it is no Python package from a public channel."""
        if not _PUBLIC.fullmatch(self.channel.rstrip("/")) or self.build == "dev_0":
            return ""
        if self.build.startswith("pypi"):
            return self.name
        is_python = re.search(r"py(?:\d|h|_)", self.build) if self.build else not _NATIVE.fullmatch(self.name)
        return _NAMES.get(self.name, self.name) if is_python else ""


def is_condas(text: str) -> bool:
    return any(each.search(text) for each in (_TABLE, _EXPORTED, _ENVIRONMENT))


def conda_entries(text: str) -> Iterator[CondaPackage | str]:
    """Lines that are no exact conda package come as they are, such as those under `pip:`."""
    if _ENVIRONMENT.search(text):
        if len(text) > _LARGEST_YAML:
            raise ValueError(
                f"it is longer than {_LARGEST_YAML:,} characters, the limit for a conda environment"
            )
        try:
            entries = yaml.safe_load(text)["dependencies"]
        except (yaml.YAMLError, RecursionError):
            raise ValueError("it is not the YAML that conda env export prints") from None
        # An alias repeats a list at no cost in length.
        entries = {id(each): each for each in entries}.values()
    else:
        entries = [line.strip() for line in text.splitlines() if line.strip()[:1] not in ("", "#")]
    for entry in entries:
        if isinstance(entry, dict):
            yield from (each for each in entry.get("pip") or () if isinstance(each, str))
        elif not isinstance(entry, str):
            raise ValueError("one of its dependencies is no text")
        elif row := _ROW.fullmatch(entry):
            yield CondaPackage(row[1], row[2], row[3] or "", row[4] or "")
        elif spec := _SPEC.fullmatch(entry):
            yield CondaPackage(spec[2], spec[3], spec[4] or "", spec[1] or "")
        else:
            yield f"conda's {entry}"
