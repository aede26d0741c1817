"""Which CUDA build of a wheel to use on a given driver and card."""

import re
from collections.abc import Iterable

from torchbisect.core.values import Hardware

Numbers = tuple[int, ...]

# From each CUDA version on: the oldest Linux driver that runs it.
_DRIVERS: dict[Numbers, Numbers] = {
    (9, 2): (396, 26),
    (10, 0): (410, 48),
    (10, 1): (418, 39),
    (10, 2): (440, 33),
    (11, 0): (450, 36, 6),
    (11, 1): (450, 80, 2),
    (12, 0): (525, 60, 13),
    (13, 0): (580,),
}
# From each CUDA version on: the oldest and newest compute capability that PyTorch's wheels have kernels
# for. A kernel also runs on the later minor versions of its own architecture.
_CARDS: dict[Numbers, tuple[Numbers, Numbers]] = {
    (0,): ((3, 5), (7, 9)),
    (11, 0): ((3, 7), (8, 9)),
    (11, 8): ((3, 7), (9, 9)),
    (12, 0): ((5, 0), (9, 9)),
    (12, 8): ((7, 0), (12, 9)),
    (13, 0): ((7, 5), (12, 9)),
}


def choose_variant(wanted: str | None, machine: Hardware, available: Iterable[str]) -> str | None:
    """`wanted` (`cu126` or `12.6`) if it is available and runs here, else the nearest that is and does.

    With nothing wanted, the newest. None if there is no GPU or no variant runs on it. What is not known
    of the machine rules nothing out: the check inside each probe has the last word.
    """
    usable = {name: cuda for name in available if (cuda := _cuda(name)) and _runs(cuda, machine)}
    if not usable or not machine.gpus:
        return None
    if not (target := _cuda(wanted or "")):
        return max(usable, key=usable.__getitem__)

    def distance(name: str) -> Numbers:
        major, minor = usable[name]
        return abs(major - target[0]), abs((major - target[0]) * 100 + minor - target[1]), minor

    return min(usable, key=distance)


def _cuda(variant: str) -> Numbers | None:
    match = re.fullmatch(r"cu(\d{1,2})(\d)|(\d{1,2})\.(\d)(?:\.\d+)?", variant)
    return tuple(int(part) for part in match.groups() if part) if match else None


def _numbers(text: str) -> Numbers:
    return tuple(map(int, re.findall(r"\d+", text)))


def _runs(cuda: Numbers, machine: Hardware) -> bool:
    driver, card = _numbers(machine.driver), _numbers(machine.compute_capability)
    floor = max((floor for since, floor in _DRIVERS.items() if since <= cuda), default=())
    oldest, newest = _CARDS[max(since for since in _CARDS if since <= cuda)]
    return (not driver or driver >= floor) and (not card or oldest <= card <= newest)
