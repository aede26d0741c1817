"""Puts the parts of a report together. Nothing here runs code or touches the network."""

import re
from collections.abc import Sequence
from datetime import date

from torchbisect.profiles import Profiles
from torchbisect.pycode import modules
from torchbisect.pycode.header import line_of_spec_table, with_plain_newlines
from torchbisect.pycode.script import Script
from torchbisect.report import readings
from torchbisect.report.model import NO_SCRIPT, Report, Repro, Sighting, Stated, Symptom
from torchbisect.report.prose import keywords
from torchbisect.report.prose.complaint import with_complaint
from torchbisect.report.prose.logged import with_logged
from torchbisect.report.prose.mentions import Names
from torchbisect.report.prose.quoted_values import VALUES, Wording
from torchbisect.report.prose.stated_output import StatedReader
from torchbisect.report.prose.symptom import is_request, read_symptom
from torchbisect.report.prose.versions import Versions, read_versions
from torchbisect.report.script import completion, observing
from torchbisect.report.script.candidates import Scripts, find_scripts
from torchbisect.report.script.device import device_in_words, device_of_script, had_cuda
from torchbisect.report.sources.saved import Thread, thread_of
from torchbisect.report.sources.thread import Post, without_quoted_mail
from torchbisect.report.structure.hardware import read_hardware, read_variant
from torchbisect.report.structure.locks import pasted_locks
from torchbisect.report.structure.pieces import Message, pieces_of
from torchbisect.report.text import clean, refuse_if_large

_LINK = re.compile(
    r"https://(?:gist\.github\.com/(?:[\w-]{1,39}/)?[0-9a-f]{7,40}\b"
    r"|gist\.githubusercontent\.com/[\w./%-]{1,300}\.py\b"
    r"|github\.com/(?:user-attachments"
    r"|[\w.-]{1,39}/[\w.-]{1,100})/files/\d{1,12}/[\w.%-]{1,100}\.py(?:\.txt)?\b)"
)


def read_text(text: str, profiles: Profiles | None = None) -> Report:
    """A saved report, thread, notebook or spec."""
    refuse_if_large(len(text.encode("utf-8", "replace")))
    if re.match(r"\ufeff?\s*(?:#!.*\s*)?#\s*///\s*script", text) and line_of_spec_table(text):
        return with_script(Report(), text, profiles)
    return _read(thread_of(text), profiles or Profiles())


def read_thread(
    title: str, posts: Sequence[Post], profiles: Profiles | None = None, *, day: date | None = None
) -> Report:
    """An issue and its comments; the first post is the opening one."""
    refuse_if_large(
        sum(len(text.encode("utf-8", "replace")) for text in (title, *(post.body for post in posts)))
    )
    return _read(Thread(title, list(posts) or [Post("reporter", "")], day), profiles or Profiles())


def read_script(text: str, profiles: Profiles | None = None) -> Repro:
    """A whole file. It is the user's own, so nothing is changed unless it would otherwise do nothing."""
    text = with_plain_newlines(text)
    code, edits = Script.of(text), []
    if code is None and (code := Script.of(clean(text))):
        edits.append("replaced typographic quotes and spaces")
    if code is None:
        # It may be written for a Python that is older or newer than this one.
        imports = re.findall(r"(?m)^[ \t]{0,40}(?:import|from) ([A-Za-z]\w*)", text)
        code = Script.of("\n".join(f"import {name}" for name in imports if Script.of(f"import {name}")))
        packages = completion.finish(code, [], None, profiles or Profiles()).packages if code else ()
        return Repro(script=text, packages=packages)
    return completion.finish(code, edits, None, profiles or Profiles())


def with_script(report: Report, text: str, profiles: Profiles | None = None) -> Report:
    """The report with this script or spec in place of whatever script it had."""
    return with_repro(report, read_script(text, profiles)).but(spec=text if line_of_spec_table(text) else "")


def with_repro(report: Report, repro: Repro) -> Report:
    known = True if report.device == "cuda" else None
    device = device_of_script(repro.script, report.hardware, report.variant, had_cuda=known)
    if report.symptom.logged:
        repro = observing.with_logging(repro, report.symptom.logged)
    return report.but(
        repros=(repro,),
        missing=(),
        awaiting_files=(),
        corrections=(),
        other_scripts=(),
        text="",
        device=device,
    )


def _read(thread: Thread, profiles: Profiles) -> Report:
    title, posts = clean(thread.title).strip(), [Post(each.author, clean(each.body)) for each in thread.posts]
    messages = [
        Message(
            post.author,
            post.author == posts[0].author,
            pieces_of(without_quoted_mail(post.body) if number else post.body, opening=number == 0),
        )
        for number, post in enumerate(posts)
    ]
    own = [message for message in messages if message.by_reporter]
    symptom = readings.likeliest(read_symptom(title, messages), messages[0])
    names = Names(profiles, _imported(messages, profiles))
    silent = symptom.kind in ("crash", "hang") or (symptom.kind == "wrong-result" and not symptom.raised)
    versions = readings.consistent(read_versions(title, messages, names, raising_is_good=silent), messages[0])
    wording = Wording(versions.good.values(), versions.bad.values())
    actual, expected = StatedReader(wording).read(own)
    stated = Symptom(actual=actual, expected=expected)
    symptom = _with_stated(symptom, stated, title, messages)
    # The code in a feature request or a question shows no failure, so it is not taken as a repro.
    wish = symptom.kind == "none" and is_request(title, messages[0])
    if not wish:
        symptom = with_complaint(with_logged(symptom, title, messages[0]), title, own, wording)
    locks = pasted_locks(posts[0].body, profiles)
    pinned = {pin.name for lock in locks or () for pin in lock.pins}
    scripts = Scripts() if wish else find_scripts(title, messages, symptom, profiles, pinned)
    described = "\n".join(p.text for message in own for p in message.pieces if p.kind != "code")
    hardware = read_hardware(f"{described}\n{title}")
    variant = read_variant(described, versions.local)
    device = device_in_words(title, own)
    if runnable := scripts.repros or scripts.awaiting_files:
        known = had_cuda(described, device)
        device = device_of_script(runnable[0].script, hardware, variant, had_cuda=known)
    links = tuple(dict.fromkeys(link for post in posts for link in _LINK.findall(post.body)))
    return Report(
        title=title,
        is_from_a_report=True,
        repros=tuple(scripts.repros),
        missing=() if scripts.repros else (_missing(scripts, links, own, symptom),),
        awaiting_files=tuple(scripts.awaiting_files),
        links=links,
        bad=versions.bad,
        good=versions.good,
        named=versions.named,
        day=thread.day or versions.day,
        installed=versions.installed,
        built_from=_in_full(versions.built_from, described),
        pins=versions.pins,
        mentioned=versions.mentioned,
        latest_bad=versions.latest_bad,
        locks=locks,
        python=versions.python,
        device=device,
        variant=variant,
        hardware=hardware,
        symptom=symptom,
        sightings=_sightings(messages, versions),
        rivals=() if wish else readings.rivals(symptom, title, own, stated),
        wanted_errors=readings.wanted_errors(title, messages[0]),
        text="\n\n".join([f"# {title}", *(f"{each.author} wrote:\n{each.body}" for each in posts)]),
        corrections=tuple(scripts.corrections),
        other_scripts=tuple(scripts.others),
    )


def _imported(messages: list[Message], profiles: Profiles) -> list[str]:
    text = "\n".join(piece.text for each in messages for piece in each.of("code", "command", "prose"))
    names = re.findall(
        r"(?m)(?:^[ \t]{0,40}|[;`\"'] ?)(?:import (\w+(?:, ?\w+){0,9})|from (\w+)[\w.]* import )", text
    )
    found = dict.fromkeys(name.strip() for pair in names for name in "".join(pair).split(","))
    return [
        modules.distribution(name, profiles) for name in list(found)[:100] if name not in modules.STANDARD
    ]


def _with_stated(symptom: Symptom, stated: Symptom, title: str, messages: list[Message]) -> Symptom:
    own = [message for message in messages if message.by_reporter]
    actual, expected = stated.actual, stated.expected
    has_script = any(message.of("code") for message in own)
    has_code = has_script or "`" in "".join(p.text for p in messages[0].of("prose"))
    if (expected or actual) and symptom.kind in ("none", "exception") and not symptom.raised:
        # An "error" that is shown as the values that the script prints is a wrong value.
        as_values = has_script and any(
            VALUES.fullmatch(line) for each in actual for line in each.text.split("\n")
        )
        compared = bool(expected) or (symptom.kind == "none" and has_code) or as_values
        symptom = read_symptom(title, messages, compared=compared)
    told = "\n".join([title, *(piece.text for message in own for piece in message.of("prose", "code"))])
    # A lone 1 or True that nothing calls wrong is more often a note of what is right.
    if (
        not expected
        and [*map(_is_commonplace, actual)] == [True]
        and not keywords.mentions("wrong-result", told)
    ):
        actual = ()
    if symptom.kind in ("wrong-result", "slow", "memory"):
        return symptom.but(actual=actual, expected=expected)
    if symptom.kind == "none":
        return symptom
    return symptom.but(expected=expected, has_other_trouble=symptom.has_other_trouble or bool(actual))


def _is_commonplace(stated: Stated) -> bool:
    return stated.text in ("0", "1", "True", "False", "None")


def _in_full(commits: dict[str, str], text: str) -> dict[str, str]:
    hashes = re.findall(r"\b[0-9a-f]{40}\b", text)
    return {
        name: next((each for each in hashes if each.startswith(short)), short)
        for name, short in commits.items()
    }


def _missing(scripts: Scripts, links: tuple[str, ...], own: list[Message], symptom: Symptom) -> str:
    if links and not scripts.awaiting_files:
        return f"the script, which is behind a link ({links[0]})"
    if scripts.lacks and symptom.kind != "none":
        return next((lack for lack in scripts.lacks if lack.startswith("the file")), scripts.lacks[0])
    commands = (piece.text for message in own for piece in message.of("command"))
    files = (name for text in commands for name in re.findall(r"(?<!\S)[\w./-]{1,200}\.py\b", text))
    if file := next((name for name in files if "collect_env" not in name and name != "setup.py"), None):
        return f"the text of {file}, which the report runs but does not show"
    return NO_SCRIPT


def _sightings(messages: list[Message], versions: Versions) -> tuple[Sighting, ...]:
    found = []
    for message in messages:
        logs = [piece.log for piece in message.of("error")]
        stacks = [(stack, True) for log in logs for stack in log.stacks]
        warned = tuple(dict.fromkeys(frame for log in logs for each in log.warnings for frame in each.frames))
        for frames, raised in [*stacks, *([(warned, False)] if warned else [])]:
            claimed = versions.claimed.get(message.author, {})
            found.append(
                Sighting(
                    author=message.author,
                    by_reporter=message.by_reporter,
                    frames=frames,
                    claimed=claimed,
                    raised=raised,
                )
            )
    return tuple(found)
