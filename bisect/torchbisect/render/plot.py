"""A measured regression as a picture: every run's number by version, with the boundary marked."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from xml.etree.ElementTree import Element, SubElement, tostring

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from torchbisect.render.summary import short
from torchbisect.render.text import one_line
from torchbisect.verdict import Measured, Readings, Verdict

_TERMINAL_COLOURS = {"good": "green", "bad": "red", "skip": "yellow"}
# These stay apart for those who confuse red with green.
_COLOURS = {"good": "#0072b2", "bad": "#d55e00", "skip": "#999999"}
_STEP, _LEFT, _TOP, _HEIGHT, _BOTTOM = 64, 80, 56, 240, 96


def _rows(verdict: Verdict, measured: Measured) -> Iterator[tuple[Readings, str]]:
    """Each version, with what is to be said of the boundary just before it."""
    marks = {}
    for finding in verdict.findings:
        verb = "got worse" if finding.change == "regression" else "recovered"
        text = f"{verb} at {short(finding.commit)}" if finding.commit else f"{verb} here"
        for ends in filter(None, (finding.releases or finding.between, finding.nightlies)):
            marks[finding.package, ends[1]] = text
    for each in measured.versions:
        yield each, marks.get((each.package, each.version), "")


def _scale(measured: Measured) -> tuple[float, float]:
    """From zero, unless that would hide the difference."""
    amounts = [amount for each in measured.versions for amount in each.amounts]
    low, high = min(amounts), max(amounts)
    low = 0.0 if 0 <= low < 0.8 * high else low
    return low, high if high > low else low + 1


def _shown(amount: float, measured: Measured) -> str:
    return f"{amount:.4g} {measured.unit}".strip()


def _title(measured: Measured) -> str:
    return one_line(f"{measured.what[0].upper()}{measured.what[1:]} ({measured.better} is better)", 110)


@dataclass(frozen=True)
class TerminalPlot:
    verdict: Verdict

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if not (measured := self.verdict.measured):
            return
        rows, (low, high) = list(_rows(self.verdict, measured)), _scale(measured)
        labels = [one_line(f"{each.package} {each.version}", 40) for each, _ in rows]
        indent = max(map(len, labels))
        width = max(10, min(50, options.max_width - indent - 18))
        dot, rule, bar = "*-|" if options.ascii_only else "●─│"
        yield Text(f"\n{_title(measured)}. Each dot is a run:")
        for (each, boundary), label in zip(rows, labels, strict=True):
            if boundary:
                yield Text(f"  {'':{indent}} " + f" {boundary} ".center(width + 2, rule), "bold")
            places = {round((amount - low) / (high - low) * (width - 1)) for amount in each.amounts}
            dots = "".join(dot if at in places else " " for at in range(width))
            middle = _shown(median(each.amounts), measured)
            yield Text.assemble(
                f"  {label:{indent}} {bar}", (dots, _TERMINAL_COLOURS[each.result]), f"{bar} {middle}"
            )
        first, last = _shown(low, measured), _shown(high, measured)
        yield Text(f"  {'':{indent}} {first}{last:>{max(width + 2 - len(first), len(last) + 1)}}", "dim")


def svg(verdict: Verdict) -> str | None:
    """None unless something was measured on several versions."""
    if not (measured := verdict.measured):
        return None
    rows, (low, high) = list(_rows(verdict, measured)), _scale(measured)
    step = max(_STEP, 560 // len(rows))
    right, floor = _LEFT + step * len(rows), _TOP + _HEIGHT
    size = {"width": str(right + 40), "height": str(floor + _BOTTOM)}
    font = {"font-family": "sans-serif", "font-size": "12"}
    image = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "role": "img", **size, **font})

    def draw(tag: str, text: str | None = None, **attributes: object) -> None:
        SubElement(
            image, tag, {name.replace("_", "-"): str(each) for name, each in attributes.items()}
        ).text = text

    def height(amount: float) -> float:
        return round(floor - 8 - (amount - low) / (high - low) * (_HEIGHT - 16), 1)

    draw("title", _title(measured))
    draw("rect", fill="white", width="100%", height="100%")
    draw("text", _title(measured), x=16, y=24, font_size=14, font_weight="bold")
    for amount in (low + (high - low) * part / 4 for part in range(5)):
        draw("line", x1=_LEFT, x2=right, y1=height(amount), y2=height(amount), stroke="#dddddd")
        draw("text", _shown(amount, measured), x=_LEFT - 8, y=height(amount) + 4, text_anchor="end")
    for at, (each, boundary) in enumerate(rows):
        left, middle = _LEFT + step * at, _LEFT + step * at + step // 2
        if boundary:
            draw("line", x1=left, x2=left, y1=_TOP - 6, y2=floor, stroke="black", stroke_dasharray="5 4")
            draw("text", boundary, x=left, y=_TOP - 10, text_anchor="middle")
        for number, amount in enumerate(each.amounts):
            spread = (number % 5 - min(len(each.amounts) - 1, 4) / 2) * 6
            draw(
                "circle",
                cx=middle + spread,
                cy=height(amount),
                r=4,
                fill=_COLOURS[each.result],
                fill_opacity=0.7,
            )
        label, turn = one_line(f"{each.package} {each.version}", 32), f"rotate(-30 {middle} {floor + 16})"
        draw("text", label, x=middle, y=floor + 16, text_anchor="end", transform=turn)
    return tostring(image, encoding="unicode") + "\n"
