"""Two lock files pasted into a post, or the diff between them."""

import re
from contextlib import suppress

from torchbisect.options import Options
from torchbisect.profiles import Profiles
from torchbisect.projects.conda import is_condas
from torchbisect.projects.locks import parse_lock
from torchbisect.projects.origins import Origins
from torchbisect.projects.pins import Lock
from torchbisect.report.prose import english
from torchbisect.report.structure.markdown import regions

FEWEST_PINS = 3
_CHANGED_PIN = re.compile(r"^[-+<>] ?[\w.-]+==", re.M)
_MAY_BE_A_LOCK = re.compile(
    r'==\d|^version = |^Package +Version|^# Name +Version|^dependencies:|"version": ?"', re.M
)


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
        for each, side in sides.items() if _MAY_BE_A_LOCK.search(text) else ():
            with suppress(ValueError):
                lock = parse_lock(each)
                # Much of a conda environment is no Python package, and its form leaves no doubt that it is a list.
                others = 0 if is_condas(each) else len(lock.unpinned)
                if len(lock.pins) >= max(FEWEST_PINS, 2 * others):
                    found.append((_on_its_main_index(lock, profiles), side))
        caption = ""
    if len(found) != 2:
        return None
    (first, one), (second, other) = found
    old, new = ({(pin.name, pin.version) for pin in lock.pins} for lock in (first, second))
    changed = {name for name, _ in old ^ new}
    shared = {pin.name for pin in first.pins} & {pin.name for pin in second.pins}
    # Where only packages with a profile differ, the usual search covers them and also looks for a fix.
    if len(shared) < FEWEST_PINS - 1 or changed <= profiles.known.keys():
        return None
    return (
        (second, first)
        if "good" in (other, {"bad": "good"}.get(one or "")) and one != other
        else (first, second)
    )


def _on_its_main_index(lock: Lock, profiles: Profiles) -> Lock:
    """Whoever runs a report cannot name the reporter's index, so the one in use replaces it, and no other."""
    origins, main = Origins(Options(), profiles), lock.pins[0].index
    lock = lock.withholding(
        {pin.name for pin in lock.pins if pin.index != main and not origins.is_public(pin.name, pin.index)}
    )
    return lock.but(pins=tuple(pin.but(index="") for pin in lock.pins))


def _side_of_diff(lines: list[str], marks: str) -> str:
    kept = (line for line in lines if line[:1] in f"{marks} " or re.match(r"\w[\w.-]*==", line))
    return "\n".join(line.lstrip(f"{marks} ") for line in kept if not line.startswith(("---", "+++")))
