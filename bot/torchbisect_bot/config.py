"""`.github/bisect.yml`. The docstrings of its keys go into docs/reference.md."""

import difflib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

import yaml
from packaging.utils import canonicalize_name
from pydantic import ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from torchbisect.core.errors import BadInput
from torchbisect.core.values import Value
from torchbisect.core.yamlfiles import line_of, load_yaml
from torchbisect.options import DownloadHost, Duration

DEFAULT_PATH = ".github/bisect.yml"
RoleName = Literal["read", "triage", "write", "maintain", "admin"]
ROLES: tuple[RoleName, ...] = ("read", "triage", "write", "maintain", "admin")
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Package = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]*$")]
Handle = Annotated[str, Field(pattern=r"^@?[A-Za-z0-9][A-Za-z0-9_-]*(/[A-Za-z0-9_-]+)?$")]


class Section(Value):
    model_config = ConfigDict(extra="forbid", alias_generator=lambda name: name.replace("_", "-"))


class Triggers(Section):
    opened: bool = True
    edited: bool = True
    labels: tuple[str, ...] = ("bisect",)
    commands: bool = True


class Automatic(Section):
    budget: Duration = 15 * 60.0
    build: bool = False
    """Whether commits may be built in full. Grafts are made either way."""
    per_day: Count = 20
    per_author: Count = 3
    """In a day."""
    skip_labels: tuple[str, ...] = ()
    """Issues with one of these get no automatic run."""


class Commands(Section):
    role: RoleName = "triage"
    """The least role that may give commands."""
    custom_roles: tuple[str, ...] = ()
    """Further roles by name. Any other counts as read or write."""
    budget: Duration = 3600.0
    """For a command that gives none."""
    build: bool = True
    """With false, a command compiles nothing."""
    progress_every: Duration = 30.0
    """Also how often a run looks for /bisect cancel."""


class Limits(Section):
    budget: Duration = 5 * 3600.0
    timeout: Duration = 1800.0
    runs: Positive = 200
    jobs: Positive = 2


class Labels(Section):
    reproduced: str | None = None
    not_reproduced: str | None = None
    regression: str | None = None
    fixed: str | None = None
    needs_repro: str | None = None
    """Removed once the bug reproduces."""
    needs_gpu: str | None = None


class Config(Section):
    version: Literal[1] = 1
    packages: tuple[Package, ...] = Field(default=("torch", "torchvision", "pytorch-ignite"), min_length=1)
    """What package= may name."""
    extra_packages: tuple[str, ...] = (
        *("numpy", "scipy", "pillow", "pandas", "matplotlib", "scikit-learn", "einops", "pytest"),
        *("expecttest", "hypothesis", "torchaudio", "triton", "onnx", "onnxscript", "onnxruntime"),
        *("setuptools", "packaging", "typing-extensions", "sympy", "tqdm"),
    )
    """What else a report or a command may install. Patterns work."""
    download_hosts: tuple[DownloadHost, ...] | None = None
    """Where weights may come from, or [] for nowhere. Default: PyTorch and Hugging Face."""
    draft: bool = False
    """Post no verdict until /bisect post."""
    triggers: Triggers = Triggers()
    automatic: Automatic = Automatic()
    """Runs that nobody asked for."""
    commands: Commands = Commands()
    limits: Limits = Limits()
    """The most that a command may ask for."""
    labels: Labels = Labels()
    """The label to add for each result."""
    notify: tuple[Handle, ...] = ()
    """Users or ORG/TEAM to mention when there is a finding."""

    @property
    def command_budget(self) -> float:
        """For a command that names none."""
        return min(self.commands.budget, self.limits.budget)

    @property
    def allowed_packages(self) -> tuple[str, ...]:
        return tuple(map(canonicalize_name, (*self.packages, *self.extra_packages)))

    @property
    def download_options(self) -> dict[str, tuple[str, ...]]:
        return {} if self.download_hosts is None else {"download_host": self.download_hosts or ("none",)}

    def allows(self, package: str) -> bool:
        return any(fnmatchcase(canonicalize_name(package), pattern) for pattern in self.allowed_packages)


def parse_config(content: bytes, name: str = DEFAULT_PATH) -> Config:
    values, tree = load_yaml(content, name)
    _refuse_repeats(tree, name)
    if isinstance(values, dict):
        # A section whose keys are all commented out reads as null.
        sections = [key for key, default in Config().model_dump(by_alias=True).items() if default is not None]
        values = {key: value for key, value in values.items() if value is not None or key not in sections}
    try:
        return Config.model_validate({} if values is None else values)
    except ValidationError as error:
        # A list with a wrong item is also said to be too short, which would only mislead.
        wrong = [each for each in error.errors() if each["type"] != "too_short" or not each["input"]]
        wrong.sort(key=lambda each: line_of(tree, each["loc"]))
        raise BadInput(" ".join(_complaint(each, tree, name) for each in wrong)) from None


def _complaint(error: ErrorDetails, tree: yaml.Node | None, name: str) -> str:
    where, key = f"{name}, line {line_of(tree, error['loc'])}", ".".join(map(str, error["loc"]))
    if error["type"] in ("extra_forbidden", "invalid_key"):
        known = _keys(error["loc"][:-1])
        close = difflib.get_close_matches(str(error["loc"][-1]), known, 1)
        advice = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}."
        return f"{where}: there is no key {key}; {advice}"
    shapes = {"tuple_type": "give a list", "model_type": "give keys and values"}
    advice = shapes.get(error["type"], error["msg"].removeprefix("Value error, "))
    return f"{where}: {key or 'the file'} cannot be {error['input']!r}: {advice[0].lower()}{advice[1:]}."


def _keys(path: Sequence[str | int]) -> list[str]:
    section: Any = Config()
    for name in path:
        section = getattr(section, str(name).replace("-", "_"))
    return list(section.model_dump(by_alias=True))


def _refuse_repeats(node: yaml.Node | None, name: str, depth: int = 2) -> None:
    """YAML would silently keep the last of two equal keys, and so drop a limit."""
    seen = set()
    for key, value in node.value if isinstance(node, yaml.MappingNode) and depth else ():
        if key.value in seen:
            raise BadInput(f"{name}, line {key.start_mark.line + 1}: {key.value} is given twice.")
        seen.add(key.value)
        _refuse_repeats(value, name, depth - 1)
