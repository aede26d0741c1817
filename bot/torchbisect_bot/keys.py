"""A command's `key=value` words: read, held to the configured limits, and made into engine options."""

import difflib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from packaging.requirements import Requirement

from torchbisect.core.errors import BadInput
from torchbisect.core.values import Value
from torchbisect.engine import SHRINK_BUDGET
from torchbisect.options import Options, flag_of, parse_duration, parse_options
from torchbisect.profiles import Profiles
from torchbisect.pycode.header import line_of_spec_table
from torchbisect.session.jobs import MOST as MOST_JOBS
from torchbisect.spec import Spec, read_spec
from torchbisect.spec.model import KEYS as SPEC_KEYS
from torchbisect.verdict import Verdict
from torchbisect_bot.commands import VERBS, Command, quoted
from torchbisect_bot.config import Config
from torchbisect_bot.notes import with_notes

# A list of what is allowed, so that a new option of the engine stays closed to comments until it is added.
KEYS = (
    *("package", "good", "bad", "with", "until", "only-range", "no-build", "python", "device", "cuda"),
    *("env", "cmd", "test", "match", "metric", "timeout", "budget", "runs", "jobs", "fresh", "full-install"),
    "compile",
)
_SWITCHES = ("only-range", "no-build", "fresh", "full-install")
_REPEATABLE = ("good", "bad", "with", "env")
_RIVALS = ({"cmd", "test"}, {"match", "metric"})
_CLOSED = {flag_of(field).removeprefix("--") for field in Options.model_fields} - set(KEYS)
_SYNONYMS = {
    **dict.fromkeys(("from", "start", "old", "works", "working", "last-good"), "good"),
    **dict.fromkeys(("to", "end", "new", "broken", "fails", "failing", "version", "first-bad"), "bad"),
    **dict.fromkeys(("install", "pip", "deps", "pin", "requirements"), "with"),
    **dict.fromkeys(("error", "regex", "grep", "pattern"), "match"),
    "py": "python",
    "pkg": "package",
    "time": "budget",
}
_OTHER_VERBS = {
    **dict.fromkeys(("retry", "continue", "again"), "resume"),
    **dict.fromkeys(("stop", "abort", "kill"), "cancel"),
}
_VERSION = re.compile(r"(?P<name>[\w.-]+==)?v?(?P<public>\d+\.\d+[\w.]*)(?:\+(?P<local>[\w.]+))?")
_VARIANT = re.compile(r"\+(cu\d{2,3})$")
Pair = tuple[str, str]


class Request(Value):
    """What to investigate and how, in the form that is echoed, stored and resumed."""

    verb: Literal["run", "try", "verify", "shrink"] = "run"
    specs: tuple[str, ...] = ()
    """The versions to try, or the one change to verify."""
    keys: tuple[Pair, ...] = ()
    script: str | None = None

    @property
    def line(self) -> str:
        verb = [] if self.verb == "run" else [self.verb, *self.specs]
        return " ".join(["/bisect", *map(quoted, [*verb, *map(_word, self.keys)])])

    @property
    def variant(self) -> str | None:
        """The CUDA build named in a version. Unlike `cuda=`, it does not make a script need a GPU."""
        points = (
            *self.specs,
            *(value for side in ("bad", "good") for key, value in self.keys if key == side),
        )
        return next((found[1] for point in points if (found := _VARIANT.search(point))), None)

    @property
    def versions_to_try(self) -> tuple[str, ...]:
        return tuple(_VARIANT.sub("", spec) for spec in self.specs)

    def changed(self, keys: Sequence[Pair], script: str | None = None) -> "Request":
        """This request with newer keys in place of those that they contradict.

        `fresh` holds for one command, or the next would throw away the runs that it made.
        """
        dropped = {"fresh", *map(_slot, keys)} | ({"cmd", "test"} if script else set())
        dropped |= {key for rivals in _RIVALS if rivals & dropped for key in rivals}
        kept = [pair for pair in self.keys if _slot(pair) not in dropped]
        replaced = any(key in ("cmd", "test") for key, _ in keys)
        return self.but(keys=(*kept, *keys), script=script or (None if replaced else self.script))


def read_request(command: Command) -> Request:
    specs, keys = list[str](), []
    words = iter(command.words)
    for word in words:
        takes_specs = command.verb == "try" or (command.verb == "verify" and not specs)
        if takes_specs and not word.startswith("-") and re.fullmatch(r"[^=]+(==[^=]+)?", word):
            specs.append(word)
        else:
            keys.append(_pair(word, words))
    if command.verb == "try":
        specs = _versions(specs)
    if command.verb == "verify" and not specs:
        raise BadInput("Say what to verify: `/bisect verify #123`, a commit or a branch.")
    keys = [(key, _release(value) if key in ("good", "bad") else value) for key, value in keys]
    for key in {key for key, _ in keys} - set(_REPEATABLE):
        if len({value for other, value in keys if other == key}) > 1:
            raise BadInput(f"`{key}` is given twice.")
    if command.script and any(key in ("cmd", "test") for key, _ in keys):
        raise BadInput("A code block replaces the script, so it cannot go with `cmd` or `test`.")
    return Request(
        verb=command.verb if command.verb in ("try", "verify", "shrink") else "run",
        specs=tuple(specs),
        keys=tuple(dict.fromkeys(keys)),
        script=command.script,
    )


def _versions(specs: Sequence[str]) -> list[str]:
    if not specs:
        raise BadInput("Say what to try: `/bisect try nightly`, `latest`, a version, or `NAME==VERSION`.")
    for spec in specs:
        if (close := difflib.get_close_matches(spec, ("nightly", "latest"), 1, 0.7)) and close != [spec]:
            raise BadInput(f"There is no `{spec}`: did you mean `try {close[0]}`?")
        if not re.fullmatch(r"(?:\w[\w.-]*==)?\w[\w.+!-]*", spec):
            raise BadInput(
                f"`{spec}` cannot be tried: give `nightly`, `latest`, a version or `NAME==VERSION`."
            )
    return list(map(_release, specs))


def values_of(request: Request) -> dict[str, Any]:
    """Its keys as the engine's options, unchecked."""
    values: dict[str, Any] = {}
    for key, value in request.keys:
        field = "with_" if key == "with" else key.replace("-", "_")
        value = _VARIANT.sub("", value) if key in ("good", "bad") else value
        values[field] = [*values.get(field, []), value] if key in _REPEATABLE else value
    return values


def options_for(request: Request, config: Config, fixed: dict[str, Any], *, automatic: bool) -> Options:
    """`fixed` holds the workflow's own options, which no request can change."""
    if request.script and line_of_spec_table(request.script):
        options_for(Request(keys=_keys_in(read_spec(request.script))), config, fixed, automatic=automatic)
    policy = config.automatic if automatic else config.commands
    budget = policy.budget if automatic else config.command_budget
    values = {"budget": min(budget, SHRINK_BUDGET) if request.verb == "shrink" else budget} | values_of(
        request
    )
    if not policy.build and not automatic:
        values["no_build"] = True
    elif not policy.build and values.get("compile", "all") == "all":
        values["compile"] = "files"
    # The engine's own choice could be more than the repository allows.
    if config.limits.jobs < min(os.cpu_count() or 1, MOST_JOBS):
        values.setdefault("jobs", config.limits.jobs)
    try:
        options = parse_options(
            values | fixed | {"allow_package": config.allowed_packages} | config.download_options
        )
    except BadInput as problem:
        raise BadInput(without_dashes(str(problem))) from None
    for key, most in config.limits:
        if key in dict(request.keys) and getattr(options, key) > most:
            raise BadInput(f"`{key}` may be at most {_amount(key, most)} in this repository.")
    _check_packages(request, options, config)
    return options


def within_limits(verdict: Verdict, options: Options, config: Config) -> Verdict:
    """The verdict, with no next step that a command would be refused. `options` are those of its run."""
    limits, flags, notes = dict(config.limits), [], {}
    for flag in verdict.next_flags:
        key, _, value = flag.removeprefix("--").partition("=")
        wanted = parse_duration(value) if key in limits and value[:1].isdigit() else None
        if not isinstance(wanted, float) or wanted <= limits[key]:
            flags.append(flag)
            continue
        most = _amount(key, limits[key])
        sentence = f"Going further may need more than this repository allows: limits.{key} is {most}."
        notes[sentence] = "above-limit"
        if (getattr(options, key) or 0) < limits[key]:
            flags.append(f"--{key}={most}")
    return with_notes(verdict.but(next_flags=tuple(dict.fromkeys(flags))), notes)


def without_dashes(message: str) -> str:
    """The engine's message, with its flags spelt as keys."""
    return re.sub(rf"(?<![\w-])--(?=(?:{'|'.join(KEYS)})\b)", "", message)


def keys_of(flags: Sequence[str]) -> list[Pair]:
    """Those of the engine's flags that a comment may give."""
    pairs = (flag.removeprefix("--").partition("=") for flag in flags)
    return [(key, value if equals else "true") for key, equals, value in pairs if key in KEYS]


def _keys_in(spec: Spec) -> tuple[Pair, ...]:
    """The keys that would ask for what a pasted spec does, so that it is held to the same limits."""
    pairs: list[Pair] = []
    for field in SPEC_KEYS.values():
        key, value = flag_of(field).removeprefix("--"), getattr(spec, field)
        # Pins in the spec are what a report may paste, and name no file.
        is_pasted_lock = key.endswith("-lock") and isinstance(value, tuple)
        if value and key in _CLOSED and not is_pasted_lock:
            raise BadInput(f"`{key}` cannot be set in a comment, so the spec may not have it either.")
        if value and key in ("package", "good", "bad", "with", "timeout"):
            pairs += [(key, str(each)) for each in (value if isinstance(value, tuple) else [value])]
    return tuple(pairs)


def _amount(key: str, number: float) -> str:
    return f"{number:.10g}s" if key in ("budget", "timeout") else str(number)


def _check_packages(request: Request, options: Options, config: Config) -> None:
    profiles = Profiles(options.profile)
    points = (*options.good, *options.bad, *request.specs)
    moved = [point.partition("==")[0] for point in points if "==" in point]
    bisected = [profiles.resolve(name) for name in config.packages]
    if options.package and profiles.resolve(options.package) not in bisected:
        raise BadInput(f"`{options.package}` is not bisected here; these are: {', '.join(config.packages)}.")
    for name in (*moved, *(Requirement(spec).name for spec in options.with_)):
        if not config.allows(profiles.resolve(name)):
            raise BadInput(f"`{name}` is not among the `packages` or `extra-packages` of the configuration.")


def _pair(word: str, rest: Iterator[str]) -> Pair:
    name, equals, value = word.partition("=")
    key = name.lstrip("-").lower().replace("_", "-")
    if key in _SWITCHES:
        return key, value.lower() if equals else "true"
    if key in KEYS:
        value = next(rest, "") if not equals and word.startswith("--") else value
        if not value:
            raise BadInput(f"`{key}` needs a value, with no spaces around the sign: `{key}=VALUE`.")
        return key, value
    if key == "script":
        raise BadInput("To replace the script, put a code block under the command.")
    if key in _CLOSED:
        raise BadInput(
            f"`{key}` cannot be set in a comment, since it names a path, an address or the sandbox."
        )
    if key == "gpu":
        raise BadInput(f"There is no `{name}`: did you mean `device=cuda` or `device=cpu`?")
    if ends := re.fullmatch(r"(\d[\w.]*?)\.{2,3}(\d[\w.]*)", word):
        raise BadInput(f"`{word}` needs keys: did you mean `good={ends[1]} bad={ends[2]}`?")
    if _VERSION.fullmatch(word) or word in ("nightly", "latest"):
        raise BadInput(f"`{word}` needs a key: did you mean `good={word}`, `bad={word}` or `try {word}`?")
    synonyms, known = (_SYNONYMS, KEYS) if equals else (_SYNONYMS | _OTHER_VERBS, (*VERBS, *_SWITCHES))
    if close := synonyms.get(key) or next(iter(difflib.get_close_matches(key, known, 1, 0.7)), None):
        raise BadInput(f"There is no `{name}`: did you mean `{close}{equals}{value}`?")
    if equals and _VERSION.fullmatch(value):
        raise BadInput(f"There is no `{name}`: did you mean `bad={name}=={value}` or `with={name}=={value}`?")
    raise BadInput(f"`{word}` is not a known `key=value`; `/bisect help` lists them.")


def _release(text: str) -> str:
    """2.8 is 2.8.0. Local parts other than `cpu` stay, since they name a variant or a commit."""
    if not (found := _VERSION.fullmatch(text)):
        return text
    public = found["public"] + ".0" * bool(re.fullmatch(r"\d+\.\d+", found["public"]))
    local = "" if found["local"] in (None, "cpu") else f"+{found['local']}"
    return f"{found['name'] or ''}{public}{local}"


def _slot(pair: Pair) -> str:
    """Two keys with one slot contradict each other."""
    key, value = pair
    if key in ("with", "env"):
        return f"{key}:{re.split('[=<>!~]', value)[0]}"
    return f"{key}:{value.partition('==')[0]}" if key in _REPEATABLE and "==" in value else key


def _word(pair: Pair) -> str:
    return pair[0] if pair[0] in _SWITCHES and pair[1] == "true" else "=".join(pair)
