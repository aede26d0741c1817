import json
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from torchbisect.report import Report, extract_json, read_script, read_text

LINES = sorted(
    {
        line
        for path in Path(__file__).parent.glob("cases/*/issue.md")
        for line in path.read_text(encoding="utf-8").split("\n")
    }
)
SCRAPS = [
    *(
        "```",
        "~~~",
        "`",
        ">>> ",
        "... ",
        "In [1]: ",
        "Out[1]: ",
        "\n",
        "\n\n",
        "    ",
        "# ",
        "|",
        "(",
        ")",
        "'''",
        '"',
    ),
    *(
        "torch ",
        "1.2",
        "2.0.1",
        ".dev20240101",
        "\u0663.\u0663",
        " works ",
        " fails ",
        " but ",
        " from ",
        " to ",
        ", ",
    ),
    *(
        "import ",
        "python -c ",
        "<<EOF",
        "\\",
        "~~ <--- HERE",
        'File "a", line 1',
        "KeyError: ",
        "[ann]",
        "\x00",
        "\ud800",
    ),
]
scrap = st.sampled_from(SCRAPS) | st.text(max_size=5)
line = st.sampled_from(LINES).map(lambda each: each + "\n")
reports = st.lists(line | line | scrap, max_size=60).map("".join) | st.lists(scrap, max_size=40).map("".join)
seeded = settings(max_examples=200, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@seed(1)
@seeded
@given(reports)
def test_any_text_gives_a_script_that_parses_or_the_one_thing_missing(text):
    report = read_text(text)
    assert len(report.missing) == (0 if report.repros else 1)
    for repro in report.repros:
        compile(repro.script, "repro.py", "exec")
    assert Report.model_validate_json(report.model_dump_json()) == report
    json.dumps(extract_json(report))


@seed(2)
@seeded
@given(reports)
def test_any_file_is_taken_as_a_script(text):
    assert read_script(text).command[0] == "python"


@seed(3)
@settings(seeded, max_examples=60)
@given(
    before=reports,
    shape=st.sampled_from(["```python\n{}\n```", "`{}` fails", ">>> {}", 'python -c "{}"', "{}"]),
)
def test_reading_runs_nothing(tmp_path, monkeypatch, before, shape):
    mark = tmp_path / "ran"
    (tmp_path / "tripwire.py").write_text(f"open('{mark}', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    code = f"import tripwire; open('{mark}', 'w')"
    read_text(f"{before}\n\n{shape.format(code)}\n\n$ python $(touch {mark}) a.py")
    read_script(code)
    assert not mark.exists()


@pytest.mark.parametrize(
    "code",
    ["x = " + "(" * 5000, "x = 1" + "+1" * 50_000, "x = a" + ".b" * 900, "x = " + "-" * 9000 + "1"],
    ids=range(4),
)
def test_code_too_deep_to_analyse_is_not_a_repro(code):
    assert not read_text(f"```python\nimport torch\n{code}\n```").repros


@pytest.mark.parametrize(
    "unit",
    [
        "(\n",
        "`",
        "a",
        " ",
        "1.",
        "[",
        "torch 1.2 works, ",
        'File "a.py", line 1, in f ',
        ">>> x\n",
        "```\nx = f(x)\n```\n",
        "<!--",
    ],
)
def test_time_grows_in_line_with_size(unit):
    def seconds(size):
        text = "x" + unit * (size // len(unit)) + "x"
        start = time.process_time()
        read_text(text)
        return time.process_time() - start

    # Eight times the text would take 64 times as long if any step were quadratic.
    assert seconds(40_000) < 25 * seconds(5_000) + 0.3
