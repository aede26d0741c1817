"""What is known of one finding, and on what evidence, for the terminal and Markdown alike."""

import hashlib
import re
from itertools import accumulate

from torchbisect.render.summary import commit_link, in_headline, repository, short, span, versions
from torchbisect.render.text import Phrase, Span
from torchbisect.verdict import Finding, ProofCheck, Verdict

MOST_CHANGES, MOST_LINES, MOST_CHARACTERS = 4, 40, 2800
_METHODS = {
    "overlay": "this commit and its parent were both run, by putting their Python files into the same wheel.",
    "function": "the functions below were put into each of the two wheels, as this commit and as its parent has them.",
    "build": "this commit and its parent were both compiled and run.",
    "graft": "its C++ changes were recompiled into both wheels, and each was run with and without them.",
    None: "this commit and its parent were both run.",
}
_CHECKS: dict[ProofCheck, str] = {
    "flips": "the result changes with this commit and nothing else",
    "same-failure": "the failing side has the reported failure, and not one like it",
    "did-the-work": "the passing side really ran the code that fails",
    "enough": "this commit alone changes the result on both wheels",
    "lasts": "no later commit changes the result back",
    "not-a-carrier": "this commit made the change, and did not only bring it in by a merge, cherry-pick or reland",
}


def sections(verdict: Verdict) -> list[tuple[Finding, str, list[Phrase]]]:
    """Each finding that has more to say than the headline does, with its title and its facts."""
    found = []
    for finding in verdict.findings:
        facts = _facts(finding, verdict)
        if facts or finding.changes or suspects(finding) or not in_headline(finding, verdict):
            found.append((finding, _title(finding, verdict), facts))
    return found


def changes(finding: Finding) -> list[tuple[Phrase, str]]:
    """A caption and a diff for each piece of code that flips the result."""
    shown: list[tuple[Phrase, str]] = []
    commit, home = finding.commit or finding.likely, repository(finding)
    for change in finding.changes[:MOST_CHANGES]:
        # GitHub names a file's place on a commit's page by this hash.
        anchor = hashlib.sha256(change.path.encode(errors="replace")).hexdigest()
        url = f"{home}/commit/{commit}#diff-{anchor}" if commit and home else None
        where: Phrase = (Span(change.name), " in ") if change.name else ()
        opening = "The change to " if commit else "Between the two wheels, the change to "
        shown.append(((opening, *where, Span(change.path, url), ":"), _beginning(change.diff)))
    if (more := len(finding.changes) - MOST_CHANGES) > 0:
        shown.append(((f"It takes {more} more, which the JSON verdict has.",), ""))
    return shown


def _beginning(diff: str) -> str:
    """Whole lines, and a count of the rest."""
    lines = diff.splitlines(keepends=True)
    count = sum(size <= MOST_CHARACTERS for size in accumulate(map(len, lines[:MOST_LINES])))
    if count == len(lines) or not count:
        return diff
    return "".join(lines[:count]) + f"[{len(lines) - count} more lines, which the JSON verdict has]\n"


def suspects(finding: Finding) -> list[str]:
    """Those that the facts do not already name."""
    return [each for each in finding.suspects if each not in (finding.commit, finding.likely)]


def suspects_title(finding: Finding) -> str:
    return "Other unproved suspects" if finding.likely else "Unproved suspects"


def describe(finding: Finding, commit: str) -> Phrase:
    """A commit with its subject and pull request."""
    line: Phrase = (commit_link(finding, commit),)
    if not (details := finding.commits.get(commit)):
        return line
    if subject := details.subject.removesuffix(f" (#{details.pull_request})"):
        line += (" ", Span(subject[:200]))
    if number := details.pull_request:
        # A link to github.com itself would leave a cross-reference on the pull request.
        home = (repository(finding) or "").replace("://github.com/", "://redirect.github.com/")
        line += (" (pull request ", Span(str(number), f"{home}/pull/{number}" if home else None), ")")
    return line


def _title(finding: Finding, verdict: Verdict) -> str:
    if finding.change == "never-worked":
        return f"Older versions of {finding.package}"
    kind = "Change" if verdict.only_a_change else "Fix" if finding.change == "fixed" else "Regression"
    title = f"{kind} in {finding.package}"
    before, after = span(finding) or (None, None)
    namesakes = sum(
        each.package == finding.package for each in verdict.findings if in_headline(each, verdict)
    )
    if not after or (in_headline(finding, verdict) and namesakes == 1):
        return title
    return f"{title}, between {short(before)} and {short(after)}" if before else f"{title}, by {short(after)}"


def _facts(finding: Finding, verdict: Verdict) -> list[Phrase]:
    lines: list[Phrase] = []
    if finding.commit:
        lines += _proved(finding, finding.commit, verdict)
    elif finding.likely:
        lines += [("Likely, but not proved: ", *describe(finding, finding.likely))]
        lines += _history(finding, finding.likely)
        if finding.missing_check:
            kind = "Failed" if finding.checks.get(finding.missing_check) == "failed" else "Missing"
            lines.append((f"{kind} check: it was not shown that {_CHECKS[finding.missing_check]}.",))
    if finding.commit_range and not finding.commit:
        first, last = (commit_link(finding, each) for each in finding.commit_range)
        opening = "" if finding.likely else "No single commit is proved. "
        lines.append((f"{opening}The change came after ", first, " and no later than ", last, "."))
    if finding.counts:
        bad, good = finding.counts
        failing = f"{short(bad.label)} fails {bad.failures} of {bad.runs}"
        # Without a verb, a version would run into its count.
        passing = good.label if re.search(r"(?:^|\s)[a-z]+$", good.label) else f"{short(good.label)} fails"
        lines.append((f"Runs: {failing}; {passing} {good.failures} of {good.runs}.",))
    shown = {span(finding)}
    for name, ends in (("Nightlies", finding.nightlies), ("Narrowest range", finding.between)):
        if ends and ends[0] and ends not in shown:
            shown.add(ends)
            lines.append((f"{name}: between {short(ends[0])} and {short(ends[1])}.",))
    if finding.held:
        lines.append((f"The same on both sides: {versions(finding.held)}.",))
    return lines + [(note,) for note in dict.fromkeys(finding.notes[:10])]


def _proved(finding: Finding, commit: str, verdict: Verdict) -> list[Phrase]:
    if finding.proved_by == "graft":
        name, evidence = "Commit", _METHODS["graft"]
    elif finding.evidence == "revert" or finding.proved_by == "revert":
        name, evidence = "Commit", _undone(finding, verdict)
    else:
        name = "First fixed commit" if finding.change == "fixed" else "First bad commit"
        evidence = _METHODS.get(finding.proved_by, _METHODS[None])
    return [(f"{name}: ", *describe(finding, commit)), *_history(finding, commit), (f"Evidence: {evidence}",)]


def _undone(finding: Finding, verdict: Verdict) -> str:
    """The older wheel is only spoken of when a run shows it: stored verdicts and identical wheels have none."""
    fixed = finding.change == "fixed"
    text = f"the newer wheel {'fails' if fixed else 'passes'} with this commit undone"
    if any(
        probe.applied
        and probe.packages.get(finding.package) == finding.commit
        and probe.result == ("good" if fixed else "bad")
        for probe in verdict.probes
    ):
        return f"{text}, and the older wheel {'passes' if fixed else 'fails'} with it applied."
    doubt = "" if fixed else ", so the commit may only have exposed an older bug"
    return f"{text}. Its parent was not run{doubt}."


def _history(finding: Finding, commit: str) -> list[Phrase]:
    if not (details := finding.commits.get(commit)):
        return []
    about: list[Phrase] = []
    if details.author:
        about.append(("by ", Span(details.author[:80])))
    if details.date:
        about.append((f"on {details.date[:10]}",))
    if details.approvers:
        names = [part for name in details.approvers[:6] for part in (", ", Span(name[:80]))][1:]
        about.append(("approved by ", *names))
    if details.first_release:
        about.append((f"first released in {details.first_release}",))
    if details.picked_from:
        about.append(("as a cherry-pick of ", commit_link(finding, details.picked_from)))
    return [("Committed ", *[part for each in about for part in (", ", *each)][1:], ".")] if about else []
