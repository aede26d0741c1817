"""Joins the snippets that continue one another."""

from collections.abc import Mapping

from torchbisect.report.script import completion
from torchbisect.report.script.snippets import Snippet

Chain = list[Snippet]


class Chainer:
    def __init__(self, imports: Mapping[str, str], *, failure_ends_run: bool) -> None:
        self.imports, self.failure_ends_run = imports, failure_ends_run
        self._needs: dict[Snippet, set[str]] = {}

    def chains(self, snippets: list[Snippet], earlier: list[Snippet]) -> list[Chain]:
        """One chain for each script in a post. `earlier` posts may supply definitions."""
        chains: list[Chain] = []
        usable = [each for each in snippets if each.role != "aside"]
        for number, snippet in enumerate(usable):
            last = chains[-1] if chains else []
            before, after = [*earlier, *usable[:number]], usable[number + 1 :]
            ended = self.failure_ends_run and any(each.role == "failing" and each.code.acts for each in last)
            if not self._continues(snippet, last):
                chain = self._completed([snippet], before, after)
            elif snippet.role == "working" or (ended and snippet.role != "failing"):
                continue
            elif ended:
                chain = self._completed(
                    [*(each for each in last if each.role != "failing"), snippet], before, after
                )
            elif (
                not self.unmet(chain := self._completed([*last, snippet], before, after))
                or snippet.role == "failing"
            ):
                chains[-1] = chain
                continue
            # A snippet that cannot run must not come between the parts of one that can.
            stray = last and self.unmet(chain) and not self.unmet(last)
            chains.insert(len(chains) - 1 if stray else len(chains), chain)
        inner = {each for chain in chains if not self.unmet(chain) for each in chain[:-1]}
        return [chain for chain in chains if chain[-1] not in inner or chain[-1].role == "failing"]

    def unmet(self, chain: Chain) -> set[str]:
        """Names that neither the chain nor an import can supply."""
        for each in chain:
            if each not in self._needs:
                code = each.code
                self._needs[each] = {
                    name for name in code.undefined if not completion.usual_import(name, code, self.imports)
                }
        return {name for each in chain for name in self._needs[each]} - _defined(chain)

    def _continues(self, snippet: Snippet, last: Chain) -> bool:
        preamble = bool(last) and all(each.code.only_sets_up and each.role != "failing" for each in last)
        return bool(set(snippet.code.undefined) & _defined(last)) or (
            preamble and "torch" not in snippet.code.imports
        )

    def _completed(self, chain: Chain, before: list[Snippet], after: list[Snippet]) -> Chain:
        """With the snippets that define what it lacks: the nearest earlier ones, or later definitions."""
        unmet = self.unmet(chain)
        for other in [*reversed(before[-20:]), *(each for each in after[:10] if not each.code.acts)]:
            if unmet & other.code.defined and other.role != "aside" and other not in chain:
                at = len(chain) - 1 if len(chain) > 1 and not self.unmet([*chain[:-1], other]) else 0
                chain = [*chain[:at], other, *chain[at:]]
                unmet = self.unmet(chain)
        return chain


def _defined(chain: Chain) -> set[str]:
    return {name for each in chain for name in each.code.defined}
