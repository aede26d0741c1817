import re
from pathlib import Path
from xml.etree import ElementTree


def test_a_metric_is_plotted_by_version_with_its_boundary(world, bisect):
    releases = {"1.0.0": 0, "1.1.0": 10, "1.2.0": 20}
    world.library(core=lambda commit: f"LOSS = {8 if commit > 12 else 2}\n", releases=releases)
    world.file("loss.py", "import toylib\nprint('loss <b>', toylib.LOSS)\n")
    flags = (r"--metric=loss <b> (\d+)", "--good=1.0.0", "--bad=1.2.0", "--only-range", "--until=releases")
    code, out, err = bisect("run", "loss.py", *flags, "--plot=runs.svg")
    assert code == 0, err
    rows = re.findall(r"^  (?:toylib (\S+) │( *)● *│ (\d)| +─+ (got worse here))", out, re.M)
    assert [(version, len(gap), number, mark) for version, gap, number, mark in rows] == [
        ("1.0.0", 12, "2", ""),
        ("1.1.0", 12, "2", ""),
        ("", 0, "", "got worse here"),
        ("1.2.0", 49, "8", ""),
    ]
    image = ElementTree.fromstring(Path("runs.svg").read_text())
    (boundary,) = [float(each.get("x1")) for each in image if each.get("stroke-dasharray")]
    dots = {(float(each.get("cx")) > boundary, float(each.get("cy"))) for each in image if each.get("r")}
    (_, before), (is_after, after) = sorted(dots)
    assert is_after and after < before
    assert "loss <b>" in image[0].text
