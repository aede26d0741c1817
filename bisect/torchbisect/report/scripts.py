"""Which snippets make up the repro, in what order, and what is missing when none do."""

import re
from dataclasses import dataclass, field

from torchbisect.profiles import Profiles
from torchbisect.report import finishing, modules
from torchbisect.report.analysis import Code
from torchbisect.report.model import Repro, Symptom
from torchbisect.report.pieces import Message
from torchbisect.report.shell import Launch
from torchbisect.report.snippets import Snippet, block_snippets, inline_snippets, launches_in

_MOST_SCRIPTS = 5
_MOST_TRIED = 30


@dataclass
class Scripts:
    repros: list[Repro] = field(default_factory=list)
    awaiting_files: list[Repro] = field(default_factory=list)
    lacks: list[str] = field(default_factory=list)
    """What each script that cannot run is missing, likeliest script first."""


def find_scripts(title: str, messages: list[Message], symptom: Symptom, profiles: Profiles) -> Scripts:
    blocks = [block_snippets(message) for message in messages]
    finder = _Finder(messages, [each for found in blocks for each in found], symptom, profiles)
    earlier: list[Snippet] = []
    ranked = []
    for message, snippets in zip(messages, blocks, strict=True):
        ranked += [(message, chain) for chain in finder.chains(snippets, earlier)]
        earlier = (earlier + snippets)[:50]
    ranked.sort(key=lambda pair: (-finder.promise(pair[1]), not pair[0].by_reporter))
    for message, chain in ranked[:_MOST_TRIED]:
        finder.offer(chain, message)
    if not finder.found.repros and not finder.found.awaiting_files and symptom.kind != "none":
        for message in (each for each in messages[:20] if each.by_reporter):
            words = "\n\n".join([*(piece.text for piece in message.of("prose")), title])
            lacks = list(finder.found.lacks)
            for chain in finder.chains(inline_snippets(words), earlier)[:_MOST_TRIED]:
                if chain[-1].role == "failing":
                    finder.offer(chain, message)
            finder.found.lacks = lacks
    return finder.found


class _Finder:
    def __init__(
        self, messages: list[Message], snippets: list[Snippet], symptom: Symptom, profiles: Profiles
    ) -> None:
        self.symptom, self.profiles = symptom, profiles
        self.found = Scripts()
        self.imports = {name: line for each in reversed(snippets) for name, line in each.code.imports.items()}
        self.files = {each.name: each for each in snippets if each.name}
        self.frames = symptom.raised.frames if symptom.raised else ()
        self.launches = {
            id(message): [launch for piece in message.pieces for launch in launches_in(piece)]
            for message in messages
        }

    def needs(self, snippet: Snippet) -> set[str]:
        """Names that no import can supply."""
        code = snippet.code
        return {name for name in code.undefined if not finishing.usual_import(name, code, self.imports)}

    def chains(self, snippets: list[Snippet], earlier: list[Snippet]) -> list[list[Snippet]]:
        """Snippets that continue one another, as one script each."""
        chains: list[list[Snippet]] = []
        usable = [each for each in snippets if each.role != "aside"]
        for number, snippet in enumerate(usable):
            needs = self.needs(snippet)
            last = chains[-1] if chains else []
            defined = {name for each in last for name in each.code.defined}
            ended = any(each.role == "failing" and each.code.acts for each in last) and self.symptom.kind in (
                "exception",
                "crash",
            )
            preamble = last and all(each.code.only_imports and each.role != "failing" for each in last)
            continues = bool(set(snippet.code.undefined) & defined) or (preamble and not snippet.code.imports)
            if (
                continues
                and snippet.role != "working"
                and not (ended and snippet.role != "failing")
                and (needs <= defined or snippet.role == "failing")
            ):
                others = [*usable[:number], *earlier]
                if needs <= defined:
                    last.append(snippet)
                elif ended:
                    chains.append(self._completed([*last[:-1], snippet], others, usable[number + 1 :]))
                else:
                    chains[-1] = self._completed([*last, snippet], others, usable[number + 1 :])
            elif not (continues and (snippet.role == "working" or ended)):
                chain = self._completed([snippet], [*earlier, *usable[:number]], usable[number + 1 :])
                # A snippet that cannot run must not come between the parts of one that can.
                chains.insert(
                    len(chains) - 1 if last and self._unmet(chain) and not self._unmet(last) else len(chains),
                    chain,
                )
        inner = {id(each) for chain in chains for each in chain[:-1]}
        return [chain for chain in chains if id(chain[-1]) not in inner or chain[-1].role == "failing"]

    def _unmet(self, chain: list[Snippet]) -> set[str]:
        return {name for each in chain for name in self.needs(each)} - {
            name for each in chain for name in each.code.defined
        }

    def _completed(self, chain: list[Snippet], before: list[Snippet], after: list[Snippet]) -> list[Snippet]:
        """With the other snippets that define what it lacks: the nearest earlier ones, or later definitions."""
        unmet = self._unmet(chain)
        for other in [*reversed(before[-20:]), *(each for each in after[:10] if not each.code.acts)]:
            if (
                unmet & other.code.defined
                and other.role != "aside"
                and not any(other is each for each in chain)
            ):
                at = len(chain) - 1 if len(chain) > 1 and not self._unmet([*chain[:-1], other]) else 0
                chain = [*chain[:at], other, *chain[at:]]
                unmet = self._unmet(chain)
        return chain

    def promise(self, chain: list[Snippet]) -> int:
        roles = {each.role for each in chain}
        if chain[-1].role == "working":
            return -1
        quoted = any(
            len(frame.source) > 8 and frame.source in each.code.text
            for frame in self.frames[:2]
            for each in chain
        )
        return ("failing" in roles) + quoted

    def offer(self, chain: list[Snippet], message: Message) -> None:
        """Record the chain as a repro, or what it lacks."""
        found = self.found
        if len(found.repros) >= _MOST_SCRIPTS or (
            chain[-1].role == "working" and (found.repros or found.lacks)
        ):
            return
        code, edits = self._joined(chain)
        if code is None or any(each.broken for each in chain):
            found.lacks.append("a script that is valid Python")
            return
        if self.symptom.kind == "wrong-result":
            code, echoed = finishing.with_echo(code)
            edits += echoed
        code, added = finishing.with_imports(code, self.imports)
        if lack := self._lack(code):
            found.lacks.append(lack)
            return
        if not code.modules or not (code.acts or finishing.starter(code) or self._import_fails(code, chain)):
            return
        repro = finishing.finish(code, edits + added, self._launch(chain, message), self.profiles)
        if code.missing_file:
            found.lacks.append(f"the file {code.missing_file[:100]}, which the script reads")
            found.awaiting_files.append(repro)
        elif all(repro.script != each.script for each in found.repros):
            found.repros.append(repro)

    def _joined(self, chain: list[Snippet]) -> tuple[Code | None, list[str]]:
        edits = [edit for each in chain for edit in each.edits]
        edits += [f"joined {len(chain)} pieces of code into one script"] if len(chain) > 1 else []
        text = "\n\n".join(each.code.text for each in chain)
        for name in {name for each in chain for name in each.code.modules} & self.files.keys():
            statement = re.compile(rf"^from {name} import [\w, *]+$", re.M)
            if statement.search(text) and not any(self.files[name] is each for each in chain):
                before, after = statement.split(text, maxsplit=1)
                text = before + self.files[name].code.text + after
                edits.append(f"put the text of {name}.py in place of its import")
        return (chain[0].code if text == chain[0].code.text else Code.of(text)), edits

    def _lack(self, code: Code) -> str | None:
        if code.undefined:
            names = ", ".join(code.undefined[:3]) + (" and more" if len(code.undefined) > 3 else "")
            return f"a complete script (the code uses {names} without defining {'them' if code.undefined[1:] else 'it'})"
        if code.is_excerpt or "." in code.modules:
            return "a complete script (the code is an excerpt)"
        known = {name for profile in self.profiles.known.values() for name in profile.import_names}
        for name in code.modules:
            beside = any(
                re.search(rf"(?:^|[/\\]){name}\.py$", f.file) and "-packages" not in f.file
                for f in self.frames[1:]
            )
            if name not in known and (modules.is_local(name) or beside):
                return f"the reporter's own module {name}, which the script imports"
        return None

    def _import_fails(self, code: Code, chain: list[Snippet]) -> bool:
        """Imports alone are a repro when it is importing that goes wrong."""
        if not code.only_imports:
            return False
        if self.frames and self.frames[0].source and self.symptom.kind == "exception":
            return (
                any(frame.source.startswith(("import ", "from ")) for frame in self.frames)
                or self.frames[0].function == "<module>"
                and "-packages" in self.frames[0].file
            )
        return self.symptom.kind != "none" and (chain[-1].role == "failing" or not self.found.lacks)

    def _launch(self, chain: list[Snippet], message: Message) -> Launch | None:
        launches = self.launches[id(message)]
        exported = {
            name: value for each in launches if not each.command for name, value in each.variables.items()
        }
        own = next((each.launch for each in chain if each.launch and each.launch.command), None)
        names = {each.name for each in chain}
        files = [
            each for each in launches if each.file and not re.search(r"collect_env|setup\.py", each.file)
        ]
        named = [each for each in files if each.file.rpartition("/")[2].removesuffix(".py") in names]
        launch = own or next(
            iter(named or [each for each in files if "/" not in each.file.removeprefix("./")]), None
        )
        return Launch(launch.command if launch else (), exported | (launch.variables if launch else {}))
