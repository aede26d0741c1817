"""Two lock files pasted into a post, or the diff between them."""

import re
from contextlib import suppress

from torchbisect.profiles import Profiles
from torchbisect.projects.locks import Lock, parse_lock
from torchbisect.report.prose import english
from torchbisect.report.structure.markdown import regions

FEWEST_PINS = 3
_CHANGED_PIN = re.compile(r"^[-+<>] ?[\w.-]+==", re.M)


def pasted_locks(body: str, profiles: Profiles) -> tuple[Lock, Lock] | None:
    """The one that seems to work, then the other. Runs settle which is which."""
    found: list[tuple[Lock, english.Side | None]] = []
    caption = ""
    for region in regions(body, keep_quotes=True)[:200]:
        text = "\n".join(region.lines)
        if not region.fenced:
            caption = text.strip().rpartition("\n")[2]
            continue
        sides = {text: english.side_of_caption(caption)}
        if _CHANGED_PIN.search(text):
            sides = {_side_of_diff(region.lines, "-<"): "good", _side_of_diff(region.lines, "+>"): "bad"}
        for each, side in (
            sides.items() if re.search(r"==\d|^version = |^Package +Version", text, re.M) else ()
        ):
            with suppress(ValueError):
                lock = parse_lock(each)
                found += [(lock, side)] * (len(lock.pins) >= max(FEWEST_PINS, 2 * len(lock.unpinned)))
        caption = ""
    if len(found) != 2:
        return None
    (first, one), (second, other) = found
    changed = {pin.name for pin in {*first.pins} ^ {*second.pins}}
    shared = {pin.name for pin in first.pins} & {pin.name for pin in second.pins}
    # Where only packages with a profile differ, the usual search covers them and also looks for a fix.
    if len(shared) < FEWEST_PINS - 1 or changed <= profiles.known.keys():
        return None
    return (
        (second, first)
        if "good" in (other, {"bad": "good"}.get(one or "")) and one != other
        else (first, second)
    )


def _side_of_diff(lines: list[str], marks: str) -> str:
    kept = (line for line in lines if line[:1] in f"{marks} " or re.match(r"\w[\w.-]*==", line))
    return "\n".join(line.lstrip(f"{marks} ") for line in kept if not line.startswith(("---", "+++")))
