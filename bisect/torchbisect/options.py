"""The options of `bisect run`, checked in one place for the command line and the bot alike."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, AnyHttpUrl, BeforeValidator, ConfigDict, Field, ValidationError

from torchbisect.core.errors import BadInput
from torchbisect.core.masking import HIDDEN, Secrets, hiding, mask, mask_shapes, mask_variable
from torchbisect.core.values import Device, Value

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_BYTES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
LEFT_MASKED = re.compile(rf"(?:=|://){re.escape(HIDDEN)}(?:[@&]|$)")
_NUMBER = r"(\d+(?:\.\d+)?)"


def parse_duration(text: object) -> object:
    if not isinstance(text, str):
        return text
    if not re.fullmatch(rf"(?:{_NUMBER}[smhd])+|{_NUMBER}", text):
        raise ValueError("give a time such as 90s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(rf"{_NUMBER}([smhd]?)", text))


def parse_size(text: object) -> object:
    if not isinstance(text, str):
        return text
    if not (size := re.fullmatch(rf"{_NUMBER} ?([kmgt]?)(?:i?b)?", text.lower())):
        raise ValueError("give a size such as 500M or 40G")
    return int(float(size[1]) * _BYTES[size[2]])


def _requirement(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise ValueError("give a requirement such as numpy==1.26.4") from None
    if requirement.url:
        raise ValueError("give a name and version, not an address")
    return str(requirement)


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"it is not a regular expression ({error})") from None
    return text


def _reachable(text: str) -> str:
    try:
        AnyHttpUrl(text)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"]) from None
    return text


def _shaped(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.DOTALL):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


Duration = Annotated[float, BeforeValidator(parse_duration), Field(gt=0)]
Size = Annotated[int, BeforeValidator(parse_size), Field(gt=0)]
RequirementText = Annotated[str, AfterValidator(_requirement)]
Regex = Annotated[str, AfterValidator(_regex)]
Url = Annotated[str, _shaped(r"https?://\S+", "give an http or https address")]
VersionText = Annotated[
    str,
    _shaped(
        r"(?:\w[\w.-]*==)?\w[\w.+!-]*|installed=.+",
        "give a release, nightly, date or commit, or NAME==VERSION",
    ),
]
PackageName = Annotated[str, _shaped(r"[A-Za-z0-9][\w.-]*", "give a package's name")]
PythonVersion = Annotated[str, _shaped(r"3\.\d{1,2}", "give a version such as 3.11")]
CudaVariant = Annotated[str, _shaped(r"cu\d{2,3}|\d{1,2}\.\d", "give a variant such as cu126")]
Variable = Annotated[str, _shaped(r"[A-Za-z_]\w*=[^\0]*", "give NAME=VALUE")]
DownloadHost = Annotated[
    str,
    _shaped(
        r"(?:https?://)?(?:\*\.)?[a-z0-9][a-z0-9.-]*(?::\d+)?/?",
        "give a host such as huggingface.co or *.hf.co",
    ),
]


Compile = Literal["none", "files", "all"]


class Options(Value):
    """Each field is the flag of the same name; `with_` is `--with`."""

    model_config = ConfigDict(extra="forbid")

    package: PackageName | None = None
    good: tuple[VersionText, ...] = ()
    bad: tuple[VersionText, ...] = ()
    with_: tuple[RequirementText, ...] = ()
    until: Literal["releases", "nightlies", "commits"] = "commits"
    repo: tuple[Annotated[str, _shaped(r"[\w.-]+=[^-].*", "give NAME=PATH or NAME=URL")], ...] = ()
    compile: Compile = "all"
    no_build: bool = False
    only_range: bool = False
    fresh: bool = False
    full_install: bool = False
    index_url: Url | None = None
    release_index_url: Url | None = None
    nightly_index_url: Url | None = None
    python: PythonVersion | None = None
    device: Device | None = None
    cuda: CudaVariant | None = None
    env: tuple[Variable, ...] = ()
    script: Path | None = None
    cmd: str | None = None
    test: str | None = None
    match: Regex | None = None
    metric: Regex | None = None
    timeout: Duration | None = None
    budget: Duration | None = None
    runs: Annotated[int, Field(ge=1)] | None = None
    jobs: Annotated[int, Field(ge=1)] = 1
    """Unless it is given, `Services` sets it by the machine."""
    cache_dir: Path | None = None
    cache_size: Size | None = None
    memory: Size | None = None
    base_image: str | None = None
    project: Path | None = None
    data: tuple[Path, ...] = ()
    good_lock: Path | None = None
    bad_lock: Path | None = None
    download_host: tuple[DownloadHost, ...] = ()
    """In place of the default ones."""
    before: Path | None = None
    before_on: tuple[RequirementText, ...] = ()
    no_upstream: bool = False
    sandbox: Literal["auto", "docker", "none"] = "auto"
    profile: tuple[Path, ...] = ()
    ray: str | None = None
    model: (
        Annotated[str, _shaped(r"[\w./:@+-]{1,200}", "give the name that the endpoint has for it")] | None
    ) = None
    model_url: Annotated[Url, AfterValidator(_reachable)] | None = None
    allow_package: tuple[str, ...] = ()
    """Glob patterns. When any is given, a report may only bring in the packages that match."""

    @property
    def has_jobs(self) -> bool:
        return "jobs" in self.model_fields_set

    @property
    def has_installed_end(self) -> bool:
        return any(map(is_installed, (*self.good, *self.bad)))

    @property
    def compiles(self) -> Compile:
        """`no_build` overrules `compile`."""
        return "none" if self.no_build else self.compile


def is_installed(version: str) -> bool:
    """Whether it stands for an environment that exists: `installed`, or `installed=PYTHON`."""
    return bool(re.fullmatch(r"installed(?:=[^=].*)?", version, re.DOTALL))


def flag_of(field: str) -> str:
    return "--" + field.rstrip("_").replace("_", "-")


def parse_options(values: dict[str, Any]) -> Options:
    """Checked options, or `BadInput` naming the first flag that is wrong."""
    try:
        options = Options.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        advice = first["msg"].removeprefix("Value error, ")
        flag = flag_of(str(first["loc"][0]))
        wrong = first["input"]
        shown = mask_variable(wrong) if flag == "--env" and isinstance(wrong, str) else wrong
        raise BadInput(mask(f"{flag} cannot be {shown!r}: {advice[0].lower()}{advice[1:]}.")) from None
    for field in ("env", "repo", "index_url", "release_index_url", "nightly_index_url", "model_url"):
        given_there = getattr(options, field) or ()
        if any(map(LEFT_MASKED.search, [given_there] if isinstance(given_there, str) else given_there)):
            raise BadInput(
                f"In {flag_of(field)}, {HIDDEN} stands for a secret: put the real value in its place."
            )
    for rivals in (("script", "cmd", "test"), ("match", "metric")):
        given = [flag_of(field) for field in rivals if getattr(options, field) is not None]
        if len(given) > 1:
            raise BadInput(f"{' and '.join(given)} cannot be used together.")
    if bool(options.before) != bool(options.before_on):
        raise BadInput("--before and --before-on go together: name the file and the versions it runs on.")
    if bool(options.model) != bool(options.model_url):
        raise BadInput(
            "--model and --model-url go together: name the model and its endpoint, such as https://HOST/v1."
        )
    if bool(options.good_lock) != bool(options.bad_lock):
        raise BadInput(
            "--good-lock and --bad-lock go together: name the lock file that works and the one that fails."
        )
    return options


def with_environment(options: Options) -> Options:
    """Fill what the flags leave open from the `BISECT_*` variables."""
    values = options.model_dump(exclude_defaults=True) | ({"jobs": options.jobs} if options.has_jobs else {})
    for field in ("base_image", "cache_dir", "cache_size", "jobs"):
        if text := os.environ.get(f"BISECT_{field.upper()}"):
            values.setdefault(field, text)
    if os.environ.get("BISECT_NO_UPSTREAM", "").lower() not in ("", "0", "false", "no"):
        values["no_upstream"] = True
    return parse_options(values)


def secrets_of(options: Options, *addresses: str) -> Secrets:
    """Those in the flags, and in the `.env` files that a repro can be given."""
    settings = [options.cmd or "", *dotenv_texts(options.project)]
    indexes = filter(None, (options.index_url, options.release_index_url, options.nightly_index_url))
    return Secrets(options.env, (*addresses, *indexes, *options.repo, options.model_url or ""), settings)


def dotenv_texts(project: Path | None) -> Iterator[str]:
    with suppress(OSError):
        for path in Path(os.path.expanduser(project or ".")).glob(".env*"):
            # Files such as `.env.example` hold placeholders.
            if path.is_file() and path.suffix not in (".example", ".sample", ".template"):
                with suppress(OSError):
                    yield path.read_text("utf-8", "replace")


def shell_line(source: str, options: Options) -> str:
    """A `bisect shell` for the same repro, which lacks only its versions."""
    searching = (
        "good",
        "bad",
        "until",
        "only_range",
        "runs",
        "budget",
        "fresh",
        "package",
        "python",
        "compile",
        "no_build",
        "model",
        "model_url",
    )
    return command_line(["shell", source], Options.model_validate(options.model_dump(exclude=set(searching))))


def command_line(words: list[str], options: Options) -> str:
    """The command that repeats a run anywhere: with secrets masked, and without what only suits this machine."""
    local = {"cache_dir", "cache_size", "base_image", "allow_package", "ray", "jobs"}
    flags, words = [], [word or "REPORT" * (not options.cmd or not options.project) for word in words]
    maskers = {"env": mask_variable, "cmd": mask, "match": mask}
    with hiding(secrets_of(options)):
        for field, value in options.model_dump(exclude_defaults=True, exclude=local).items():
            for each in value if isinstance(value, tuple) else [value]:
                text = f"{each:.10g}s" if field in ("timeout", "budget") else str(each)
                shown = maskers.get(field, mask_shapes)(text)
                flags.append(flag_of(field) if each is True else f"{flag_of(field)}={shown}")
    return shlex.join(["bisect", *map(mask_shapes, filter(None, words)), *flags])
