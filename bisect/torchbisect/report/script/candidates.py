"""Which scripts in a report can run, likeliest first, and what is missing when none can."""

import re
from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, field

from torchbisect.profiles import Profiles
from torchbisect.pycode import modules, syntax
from torchbisect.pycode.script import Script
from torchbisect.report.model import FROM_ANOTHER, FROM_LATER, Repro, Symptom
from torchbisect.report.script import amending, completion, observing, tests
from torchbisect.report.script.chains import Chain, Chainer
from torchbisect.report.script.datafiles import missing_file
from torchbisect.report.script.snippets import Snippet, block_snippets, inline_snippets, launches_in
from torchbisect.report.structure.pieces import Message
from torchbisect.report.structure.shell import Launch

_MOST_SCRIPTS = 5
_MOST_TRIED = 12
_MOST_GUESSES = 2
_ANOTHER_MATTER = re.compile(
    r"\b(?:unrelated|(?:different|another|separate) (?:bug|issue|problem)|is (?:expected|intended)|by design)\b",
    re.I,
)


@dataclass
class Scripts:
    repros: list[Repro] = field(default_factory=list)
    awaiting_files: list[Repro] = field(default_factory=list)
    lacks: list[str] = field(default_factory=list)
    """What each script that cannot run is missing, likeliest script first."""
    corrections: list[Repro] = field(default_factory=list)
    others: list[Repro] = field(default_factory=list)


def find_scripts(
    title: str, messages: list[Message], symptom: Symptom, profiles: Profiles, pinned: Collection[str]
) -> Scripts:
    """`pinned` are the packages that the report lists, which are therefore not the reporter's own modules."""
    blocks = [block_snippets(message) for message in messages]
    finder = _Finder([each for found in blocks for each in found], messages[0], symptom, profiles, pinned)
    chainer = Chainer(finder.imports, failure_ends_run=symptom.kind in ("exception", "crash"))
    earlier: list[Snippet] = []
    ranked, unasked = [], []
    for message, snippets in zip(messages, blocks, strict=True):
        # Other people's code is mostly advice, unless they say that it shows the problem.
        for chain in () if _is_about_something_else(message) else chainer.chains(snippets, earlier):
            if message.by_reporter or any(each.role == "failing" or each.called_repro for each in chain):
                ranked.append((message, chain))
            elif chain[-1].role != "working":
                unasked.append((message, chain))
        earlier = (earlier + snippets)[:50]
    ranked.sort(
        key=lambda pair: (
            pair[1][-1].role == "working",
            not pair[0].by_reporter,
            pair[1][-1].name in finder.imported,
            -finder.promise(pair[1]),
        )
    )
    for message, chain in ranked[:_MOST_TRIED]:
        finder.offer(chain, message)
    found, lacks = finder.found, list(finder.found.lacks)
    if not found.repros and not found.awaiting_files and symptom.kind != "none":
        for message in [each for each in messages if each.by_reporter][:5]:
            words = "\n\n".join([*(piece.text for piece in message.of("prose")), title])
            for chain in chainer.chains(inline_snippets(words), earlier)[:_MOST_TRIED]:
                if chain[-1].role == "failing":
                    finder.offer(chain, message)
        found.lacks = lacks  # Code in a sentence that cannot run was never meant to.
    # An error's own advice, such as a setting that hides it, would pass and so deny the report.
    found.repros.sort(
        key=lambda each: bool(
            (code := Script.of(each.script)) and code.only_sets_up and not code.only_imports
        )
    )
    if ranked and ranked[0][0] is messages[0]:
        later = [
            each
            for message, own in zip(messages[1:], blocks[1:], strict=True)
            if message.by_reporter
            for each in own
        ]
        found.corrections = finder.corrections(ranked[0][1], messages[0], later)
    found.others = finder.others(ranked[:1], unasked)
    _drop_other_matters(found, symptom)
    if symptom.logged:
        for repros in (found.repros, found.corrections, found.others):
            repros[:] = [observing.with_logging(each, symptom.logged) for each in repros]
    elif symptom.kind == "wrong-result" and not symptom.raised:
        found.repros = _with_comparison(found.repros, title, messages[0], symptom)
    return found


def _is_about_something_else(message: Message) -> bool:
    return not message.by_reporter and any(
        _ANOTHER_MATTER.search(piece.text) for piece in message.of("prose")
    )


def _drop_other_matters(found: Scripts, symptom: Symptom) -> None:
    """With no message to know the failure by, a comment's script has to call something that the issue's does."""
    if symptom.raised and symptom.raised.message:
        return
    later = {FROM_LATER, FROM_ANOTHER}
    if own := [each for each in found.repros if not later & {*each.edits}]:
        for repros in (found.repros, found.corrections, found.others):
            repros[:] = [
                each for each in repros if each in own or amending.shares_a_call(own[0].script, each.script)
            ]


def _with_comparison(repros: list[Repro], title: str, opening: Message, symptom: Symptom) -> list[Repro]:
    """With one more script, which sets its own output beside that of eager mode or of the CPU."""
    words = "\n".join(
        [title, *(piece.text for piece in opening.of("prose") if "ersion" not in piece.heading)]
    )
    against_cpu = all(re.search(rf"(?i)\b(?:{device})\b", words) for device in ("cpu", "gpu|cuda"))
    on_gpu = [each for each in repros if against_cpu and "cuda" in each.script]
    first = next(iter(on_gpu or repros), None)
    if not first or not (compared := observing.beside_reference(first, against_cpu=against_cpu)):
        return repros
    if on_gpu and len(repros) > 1:
        return [compared]  # Each of the two alone prints what the report quotes for it, right or wrong.
    # Of several values with none called right, one is usually the eager side's, and only its run tells which.
    is_mixed = len(symptom.actual) > 1 and not symptom.expected
    if symptom.actual and not is_mixed and not observing.has_random_input(first):
        return [first, compared, *repros[1:]]
    return [compared, *repros]


class _Finder:
    def __init__(
        self,
        snippets: list[Snippet],
        opening: Message,
        symptom: Symptom,
        profiles: Profiles,
        pinned: Collection[str],
    ) -> None:
        self.symptom, self.profiles, self.pinned = symptom, profiles, pinned
        self.opening, self.found = opening, Scripts()
        self.imports = {name: line for each in reversed(snippets) for name, line in each.code.imports.items()}
        self.files = {each.name: each for each in snippets if each.name}
        self.imported = {name for each in snippets for name in each.code.modules}
        for name in sorted(filter(modules.is_local, self.imported - self.files.keys()))[:_MOST_TRIED]:
            user = next(each for each in snippets if name in each.code.modules)
            unnamed = (each for each in snippets[:_MOST_TRIED] if each is not user and not each.name)
            if file := next(
                (each for each in unnamed if amending.supplies(each.code, name, user.code)), None
            ):
                file.name, self.files[name] = name, file
        self.frames = symptom.raised.frames[:100] if symptom.raised else ()
        self.failing_one_lacks = False

    def promise(self, chain: Chain) -> int:
        sources = [frame.source for frame in self.frames[:2] if len(frame.source) > 8]
        quoted = any(source in each.code.text for source in sources for each in chain)
        return (
            any(each.role == "failing" for each in chain) + any(each.called_repro for each in chain) + quoted
        )

    def offer(self, chain: Chain, message: Message) -> None:
        """Record the chain as a repro, or what it lacks."""
        found, failing = self.found, any(each.role == "failing" for each in chain)
        if len(found.repros) >= _MOST_SCRIPTS or (
            chain[-1].role == "working" and (found.repros or found.lacks)
        ):
            return
        if chain[-1].name in self.imported and not failing:
            return
        # Beside failing code that is incomplete, a stray line that happens to run is no repro.
        if (
            self.failing_one_lacks
            and not failing
            and not any(each.code.imports or each.called_repro for each in chain)
        ):
            return
        code, edits = self._whole(chain)
        lack = self._lack(code) if code else "a script that is valid Python"
        if lack or not code:
            found.lacks.append(lack or "")
            self.failing_one_lacks |= failing
        elif code.modules and self._does_something(code, failing):
            whose = [FROM_LATER if message.by_reporter else FROM_ANOTHER] * (message is not self.opening)
            repro = completion.finish(code, whose + edits, _launch(chain, message), self.profiles)
            if file := missing_file(code):
                found.lacks.append(f"the file {file[:100]}, which the script reads")
                found.awaiting_files.append(repro)
            elif all(repro.script != each.script for each in found.repros):
                found.repros.append(repro)
        elif code.modules and not code.only_sets_up:
            found.lacks.append("a complete script (nothing calls the code that is shown)")

    def corrections(self, first: Chain, message: Message, later: list[Snippet]) -> list[Repro]:
        """The first script as each of the reporter's later pieces of code would have it, the latest first."""
        if not later or not (code := Script.of("\n\n".join(each.code.text for each in first))):
            return []
        offers = []
        for each in (each for each in reversed(later[-_MOST_TRIED:]) if each.role in ("plain", "failing")):
            is_whole = amending.is_revision(code.text, each.code.text)
            if code.tree.body and (whole := each.code if is_whole else amending.corrected(code, each.code)):
                edits = [*each.edits, "took in a correction from a later comment"]
                offers.append((message, [Snippet(whole, edits=edits, broken=each.broken)]))
        return self._apart(offers)

    def others(self, first: list[tuple[Message, Chain]], unasked: list[tuple[Message, Chain]]) -> list[Repro]:
        """The first script less the packages that it does not use, and other people's scripts."""
        offers = []
        for message, chain in first:
            code = Script.of("\n\n".join(each.code.text for each in chain))
            if lean := code and amending.without_unused_packages(code, {*self.profiles.modules(), "numpy"}):
                edits = [f"left out the unused import of {', '.join(lean[1])}"]
                offers.append(
                    (message, [Snippet(lean[0], edits=edits, broken=any(each.broken for each in chain))])
                )
        return [*self._apart(offers), *self._apart(unasked[:_MOST_TRIED])]

    def _apart(self, offers: list[tuple[Message, Chain]]) -> list[Repro]:
        """Those that can run. They change nothing of what has been found."""
        finder = copy(self)
        finder.found, finder.failing_one_lacks = Scripts(), False
        for message, chain in offers:
            finder.offer(chain, message)
        return finder.found.repros[:_MOST_GUESSES]

    def _whole(self, chain: Chain) -> tuple[Script | None, list[str]]:
        edits = [edit for each in chain for edit in each.edits]
        edits += [f"joined {len(chain)} pieces of code into one script"] if len(chain) > 1 else []
        text = "\n\n".join(each.code.text for each in chain)
        code = chain[0].code if len(chain) == 1 else Script.of(text)
        files = self._files_imported(chain)
        if code is None or any(each.broken for each in (*chain, *files)):
            return None, []
        code, wrapped = tests.in_a_test_case(code)
        code, echoed = (
            observing.with_echo(code, self.symptom) if self.symptom.kind == "wrong-result" else (code, [])
        )
        code, added = completion.with_imports(code, self.imports)
        code, written = completion.with_files(code, {each.name: each.code for each in files}, self.imports)
        return code, edits + wrapped + echoed + added + written

    def _files_imported(self, chain: Chain) -> list[Snippet]:
        """The report's other files that the chain imports, directly or through one another."""
        known = self.profiles.modules()
        reached = list(chain)
        for snippet in reached:
            files = [self.files[name] for name in snippet.code.modules if name in self.files.keys() - known]
            reached += [each for each in files if each not in reached]
        return reached[len(chain) :]

    def _lack(self, code: Script) -> str | None:
        if code.undefined:
            names = ", ".join(name[:40] for name in code.undefined[:3]) + (
                " and more" if code.undefined[3:] else ""
            )
            return f"a complete script (the code uses {names} without a definition)"
        if arguments := tests.missing_arguments(code):
            return f"a complete script (nothing gives the test its argument {arguments[0][:40]})"
        if code.is_excerpt or "." in code.modules:
            return "a complete script (the code is an excerpt)"
        if not syntax.compiles(code.text):
            return "a script that is valid Python"
        known = self.profiles.modules()
        files = (frame.file for frame in self.frames[1:] if "-packages" not in frame.file)
        beside = {re.split(r"[/\\]", file)[-1].removesuffix(".py") for file in files}
        own = (
            name
            for name in code.modules
            if name not in known
            and modules.distribution(name, self.profiles) not in self.pinned
            and (modules.is_local(name) or name in beside)
        )
        return next(
            (f"the reporter's own module {name[:60]}, which the script imports" for name in own), None
        )

    def _does_something(self, code: Script, failing: bool) -> bool:
        if not code.only_sets_up:
            return code.acts or completion.entry_call(code) is not None
        if not code.only_imports:
            return failing
        # Imports alone are a repro when it is importing that goes wrong.
        if self.frames and self.frames[0].source and self.symptom.kind == "exception":
            inside = self.frames[0].function == "<module>" and "-packages" in self.frames[0].file
            return inside or any(frame.source.startswith(("import ", "from ")) for frame in self.frames)
        return self.symptom.kind not in ("none", "wrong-result") and (failing or not self.found.lacks)


def _launch(chain: Chain, message: Message) -> Launch:
    """How the reporter started this script."""
    launches = [launch for piece in message.pieces[:500] for launch in launches_in(piece)]
    exported = {
        name: value for each in launches if not each.command for name, value in each.variables.items()
    }
    names = {f"{each.name}.py" for each in chain}
    # A path inside a project is one of that project's scripts, not the one shown.
    files = [each for each in launches if each.file and not re.search(r"collect_env|setup\.py", each.file)]
    fitting = [
        *(each.launch for each in chain if each.launch and each.launch.command),
        *(each for each in files if each.file.rpartition("/")[2] in names),
        *(each for each in files if not re.match(r"(?:\./)?\w[^/]*/", each.file)),
        Launch((), {}),
    ]
    return Launch(fitting[0].command, exported | fitting[0].variables)
