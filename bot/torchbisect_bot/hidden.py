"""The secrets in a command, which the bot neither repeats nor stores. The engine masks those in its verdict."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from torchbisect.core.errors import BadInput
from torchbisect.core.masking import HIDDEN, Secrets, hiding, mask, mask_variable
from torchbisect.pycode import syntax
from torchbisect.pycode.header import line_of_spec_table
from torchbisect.spec import read_spec
from torchbisect_bot.commands import Written, find_command, parse_command
from torchbisect_bot.hub import Comment
from torchbisect_bot.keys import KEYS, Pair, Request, read_request
from torchbisect_bot.state import Own


def secrets_in(line: str, *commands: str) -> Secrets:
    """Of what follows `/bisect`, and of shell commands. A line that will be refused counts too, as a reply quotes it."""
    try:
        words: Sequence[str] = parse_command(Written(line=line)).words
    except BadInput:
        words = line.split()
    variables = []
    for before, word in pairwise(("", *words)):
        name, equals, value = word.partition("=")
        if re.fullmatch(r"-*env\w*", name, re.IGNORECASE):
            variables.append(value if "=" in value else f"={value}")
        elif before == "--env" or (equals and name.isupper() and name.lower().replace("_", "-") not in KEYS):
            variables.append(word)
    return Secrets(variables, [*words, *commands], [*words, *commands])


def secrets_in_script(script: str | None) -> Secrets:
    """A spec's `env`, and the texts that a script gives to names such as `api_token`."""
    variables, settings = list[str](), list[str]()
    if script and line_of_spec_table(script):
        with suppress(BadInput):
            spec = read_spec(script)
            variables, settings = list(spec.env), [spec.cmd or ""]
    for node in ast.walk(syntax.parse(script or "") or ast.Pass()):
        # To a script, `key` alone is a dictionary's or an attention layer's.
        settings += [f"{name}={text!r}" for name, text in _named_texts(node) if name != "key"]
    return Secrets(variables, settings=settings)


def _named_texts(node: ast.AST) -> Iterator[tuple[str, str]]:
    pairs: Iterable[tuple[object, ast.AST | None]] = ()
    match node:
        case ast.Assign(targets, value):
            pairs = ((each.slice if isinstance(each, ast.Subscript) else each, value) for each in targets)
        case ast.AnnAssign():
            pairs = [(node.target, node.value)]
        case ast.keyword():
            pairs = [(ast.Constant(node.arg), node.value)]
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
        case ast.Call(args=[ast.Constant() as first, second]):
            pairs = [(first, second)]
    for target, given in pairs:
        name = getattr(target, "id", None) or getattr(target, "attr", None) or getattr(target, "value", None)
        if isinstance(name, str) and isinstance(given, ast.Constant) and isinstance(given.value, str):
            yield re.sub(r"\W", "_", name), given.value


def concealed(request: Request) -> Request:
    """As it may be shown and stored."""
    with hiding(secrets_in(request.line)), hiding(secrets_in_script(request.script)):
        keys = tuple(
            (key, mask_variable(value) if key == "env" else mask(value)) for key, value in request.keys
        )
        return request.but(
            keys=keys, specs=tuple(map(mask, request.specs)), script=request.script and mask(request.script)
        )


def revealed(
    request: Request, given: Sequence[Pair], own: Sequence[Own], comments: Sequence[Comment]
) -> Request:
    """A stored request, with its secrets taken from the commands that gave them. `given` are the keys just typed."""
    known = {pair: pair for pair in given}
    for earlier in _accepted(own, comments):
        known = dict(zip(concealed(earlier).keys, earlier.keys, strict=True)) | known
    for key, value in request.keys:
        if HIDDEN in value and (key, value) not in known:
            raise BadInput(
                f"The bot keeps no secret, and no command here has this one any more: give `{key}={value}` again, "
                "with its value."
            )
    return request.but(
        keys=tuple(known.get(pair, pair) if HIDDEN in pair[1] else pair for pair in request.keys)
    )


def revealed_script(script: str | None, own: Sequence[Own], comments: Sequence[Comment]) -> str | None:
    """A stored script, as the command that gave it has it."""
    if not script or HIDDEN not in script:
        return script
    for earlier in _accepted(own, comments):
        if script in (concealed(earlier).script, earlier.script):
            return earlier.script
    raise BadInput("The bot keeps no secret, and no command here has the script any more: post it again.")


def _accepted(own: Sequence[Own], comments: Sequence[Comment]) -> Iterator[Request]:
    """The commands that started a run, newest first. Anyone can write others."""
    ran = {each.key for each in own if each.state and each.state.request}
    for comment in reversed(comments):
        if f"comment-{comment.id}" in ran and (written := find_command(comment.body or "")):
            with suppress(BadInput):
                yield read_request(parse_command(written))
