"""The bits of code in a post, each with the part that the words around it give it."""

import ast
import re
from dataclasses import dataclass, field
from typing import Literal

from torchbisect.pycode import syntax
from torchbisect.pycode.script import Script
from torchbisect.report.prose import english
from torchbisect.report.structure import shell, tracebacks
from torchbisect.report.structure.pieces import Message, Piece

SnippetRole = Literal["failing", "plain", "working", "aside"]

_ASIDE = re.compile(
    r"work-? ?arounds?\b|work(?:ed|ing|s)? around|meanwhile|in the meantime|for now\b|stop-?gap"
    r"|as a temporary|(?:I|we) (?:fixed|solved|avoid|patched)"
    r"|(?:proposed|possible|suggested|potential) (?:fix|solution|api|change)|\bthe fix\b|in place of"
    r"|things I tried|(?:can|could) be (?:fixed|avoided)|\bto (?:fix|avoid) (?:it|this)"
    r"|(?:you (?:can|could|should)|please) (?:use|replace|do|change)|\buse this instead"
    r"|would (?:be nice|like to (?:write|be))|(?:library|torch|torchvision)'?s? (?:source|implementation)"
    r"|\b(?:source code|implementation) (?:of|in|is)|\bculprit|\boffending|relevant (?:source|lines?)"
    r"|\b(?:torch|torchvision)/[\w/]+\.py|generated (?:code|kernel)",
    re.I,
)
_ASIDE_HEADING = re.compile(
    r"work-? ?around|alternatives|pitch|(?:proposed|suggested|possible) |^fix|solution", re.I
)
_REPRO_WORDS = re.compile(r"\brepro|\bminimal|\bmwe\b|cut (?:it )?down|self-contained|standalone", re.I)
_IMPORT_IN_WORDS = re.compile(
    r"\b(?:from [a-z_][\w.]{0,80} import \w+(?: as \w+)?|import [a-z_]\w{0,40}(?:\.\w+){0,8}(?: as \w+)?)"
)
_DOING = re.compile(
    r"\b(?:call|run|do|doing|type|execut|try|tried|just|simply|plain|bare|when|on)\w*:? (?:an? |to )?$", re.I
)
_OUTCOME = re.compile(
    r"\b(?:returns?|gives?|prints?|yields?|produces?|outputs?|evaluates|results? in|is|get|kills"
    r"|comes (?:out|back))\b"
)
_INTRODUCES_OUTPUT = re.compile(
    r"\b(?:prints|gives|get|shows|logs|ends (?:with|in)|results in)(?: me| this| the following)?:?$"
)
_NEEDED = re.compile(r"\b(?:need(?:s|ed)?|must|requires?|only)\b")
_FILE_NAME = re.compile(r"(?<![\w/.])(\w{1,60})\.py\b")
_MOST = 200


@dataclass(eq=False)
class Snippet:
    code: Script
    role: SnippetRole = "plain"
    edits: list[str] = field(default_factory=list)
    broken: bool = False
    launch: shell.Launch | None = None
    called_repro: bool = False
    """The words before it call it a repro."""
    name: str = ""
    """What the reporter calls its file, less `.py`."""


def block_snippets(message: Message) -> list[Snippet]:
    found: list[Snippet] = []
    for number, piece in enumerate(message.pieces):
        if len(found) >= _MOST:
            break
        if piece.kind == "code":
            code = Script.of(piece.text)
            if code is None:
                found.append(Snippet(Script("", ast.Module([], [])), broken=True))
            elif code.tree.body:
                role = _role(piece, message.pieces[number + 1 : number + 12])
                first, lead = piece.text.partition("\n")[0], english.last_sentence(piece.before)
                # A short label, such as "contents:", may stand between a file's name and its text.
                caption = lead if len(lead) > 12 else piece.before[-60:]
                name = _FILE_NAME.search(first) if first.startswith("#") else None
                name = name or _FILE_NAME.search(caption)
                found.append(
                    Snippet(
                        code,
                        role,
                        piece.edits,
                        piece.broken,
                        None,
                        bool(_REPRO_WORDS.search(f"{lead} {piece.heading}")),
                        name[1] if name else "",
                    )
                )
        for launch in launches_in(piece):
            if launch.code and (code := Script.of(launch.code.strip())):
                role = _role(piece, message.pieces[number + 1 : number + 12])
                found.append(Snippet(code, role, ["took the script out of a command line"], launch=launch))
    return found


def launches_in(piece: Piece) -> list[shell.Launch]:
    if piece.kind == "command":
        return shell.launches(piece.text)
    if piece.kind != "prose" or "`" not in piece.text:
        return []
    found = []
    for sentence in english.sentences(piece.text):
        needed = (
            _NEEDED.search(sentence) and english.side_of(sentence) != "good" and not _ASIDE.search(sentence)
        )
        for span in english.SPAN.finditer(sentence):
            setting = span[2] if needed and re.fullmatch(r"[A-Z]+_[A-Z\d_]+=\S+", span[2]) else ""
            found += shell.launches(shell.command_in(span[2]) or setting)
    return found


def _role(piece: Piece, following: list[Piece]) -> SnippetRole:
    lead = english.last_sentence(piece.before)
    if _fails(piece, following):
        return "failing"
    if (_ASIDE.search(lead) or _ASIDE_HEADING.search(piece.heading)) and not _REPRO_WORDS.search(lead):
        return "aside"
    first = piece.text.partition("\n")[0]
    # The words nearest the code are the ones about it: "A fails, but this works:".
    nearest = re.split(r"\b(?:but|while|whereas|however)\b", lead, flags=re.I)[-1]
    trailer = english.first_sentence(piece.after)
    said = (
        syntax.comment_of(first) if first.startswith("#") and piece.text.count("#") == 1 else "",
        nearest,
        trailer
        if re.match(r"[a-z]|(?:This|That|It|The above)\b", trailer) and not trailer.endswith(":")
        else "",
        piece.heading
        if len(piece.heading) < 30 and not re.search(r"bug|expected|issue", piece.heading, re.I)
        else "",
    )
    for words in said:
        if side := english.side_of(words):
            about_versions = re.search(r"\d\.\d|used to|before|previous|older|until|should|expect", words)
            return "failing" if side == "bad" else "plain" if about_versions else "working"
    return "plain"


def _fails(piece: Piece, following: list[Piece]) -> bool:
    if any(
        tracebacks.inline_exceptions(syntax.comment_of(line))
        for line in piece.text.split("\n")
        if "#" in line
    ):
        return True
    for each in following:
        if each.kind == "error" and each.log.exceptions:
            return True
        if (
            each.kind == "code"
            or (each.kind == "heading" and not re.search(r"(?i)error|log|trace|output|actual", each.text))
            or (each.kind == "prose" and len(each.text) > 80)
        ):
            break
    return False


def inline_snippets(text: str) -> list[Snippet]:
    """Statements inside sentences. Most code there only names an API, so the sentence must say what it does."""
    found: list[Snippet] = []
    for sentence in english.sentences(text):
        if len(found) >= _MOST or _ASIDE.search(sentence):
            continue
        failing = any(cue.side == "bad" for cue in english.cues(sentence)) or bool(
            _INTRODUCES_OUTPUT.search(sentence)
        )
        spans = list(english.SPAN.finditer(sentence))
        for span, end in zip(spans, [*(each.start() for each in spans[1:]), len(sentence)], strict=False):
            code = Script.of(span[2].strip())
            if code and code.tree.body and (role := _inline_role(code, sentence[span.end() : end], failing)):
                found.append(Snippet(code, role, ["took the code out of a sentence"]))
        for words in _IMPORT_IN_WORDS.finditer(english.SPAN.sub("", sentence)) if failing else ():
            before = words.string[max(0, words.start() - 30) : words.start()]
            named = re.match(r"from|import (?:torch|\w+\.\w|\w+ as )", words[0])
            if named and (not before or _DOING.search(before)) and (code := Script.of(words[0])):
                found.append(Snippet(code, "failing", ["took the code out of a sentence"]))
    return found


def _inline_role(code: Script, after: str, failing: bool) -> SnippetRole | None:
    last, several = code.tree.body[-1], len(code.tree.body) > 1
    side = english.side_of(re.split(r"[,;]| but ", after)[0])
    if code.only_imports:
        return "working" if side == "good" else "failing" if failing else "plain"
    if syntax.PRINTED_CALL.match(code.text) or not isinstance(last, ast.Expr | ast.Assert | ast.Assign):
        return None
    if code.only_sets_up and not several and (code.calls or not isinstance(last, ast.Expr)):
        return None
    if isinstance(last, ast.Assign) and not several and not side:
        return "plain" if code.calls else None
    on_variables = bool(set(code.undefined) - {"torch", "nn", "F", "torchvision"})
    concrete = several or len(code.calls) > 1
    if not (concrete or on_variables or any(call.args for _, call in code.calls)):
        return None
    if isinstance(getattr(last, "value", None), ast.Name | ast.Attribute) and not (code.calls or several):
        return None
    if side == "good":
        return "working"
    # A constructor with a word after it is usually the name of a layer, not a script.
    told = side == "bad" or _OUTCOME.search(after[:30])
    names_a_layer = not concrete and re.search(r"\.[A-Z]", code.text)
    return "failing" if (told and not names_a_layer) or (failing and concrete) else None
