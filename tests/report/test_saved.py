"""Reports as Jupyter, `gh` and a browser save them, and scripts that need an edit to show anything."""

import json
import subprocess
import sys

import nbformat
import pytest
from nbformat import v4

from torchbisect.core.errors import BadInput
from torchbisect.profiles import Profiles
from torchbisect.report import read_source, read_text

BODY = "```python\nimport torch\ntorch.ones(1).a()\n```\n\n```\nRuntimeError: no a here\n```"
COMMENT = "I have torch 2.4.1."


def essence(report):
    return report.title, report.repros[0].script, report.symptom.raised.message, report.bad


PLAIN = essence(read_text(f"# It fails\n\n{BODY}\n\n{COMMENT}\n"))
GH_JSON = json.dumps(
    {
        "author": {"login": "reporter"},
        "body": BODY,
        "comments": [{"author": {"login": "reporter"}, "body": COMMENT}],
        "createdAt": "2024-09-10T08:00:00Z",
        "title": "It fails",
    }
)
GH_TEXT = (
    f"title:\tIt fails\nstate:\tOPEN\nauthor:\treporter\nlabels:\t\ncomments:\t1\nnumber:\t7\n--\n{BODY}\n"
    f"author:\treporter\nassociation:\tnone\nedited:\tfalse\nstatus:\tnone\n--\n{COMMENT}\n--\n"
)


@pytest.mark.parametrize("text", [GH_JSON, GH_TEXT, "\ufeff" + GH_JSON, GH_TEXT.replace("\n", "\r\n")])
def test_what_gh_prints_reads_like_the_issue(text):
    assert essence(read_text(text)) == PLAIN


def test_gh_gives_the_day():
    assert str(read_text(GH_JSON).day) == "2024-09-10"


def test_a_notebook_gives_its_code_and_its_coloured_error():
    error = v4.new_output(
        "error",
        ename="RuntimeError",
        evalue="no a here",
        traceback=["\x1b[0;31mRuntimeError\x1b[0m: no a here"],
    )
    cells = [
        v4.new_markdown_cell("# It fails"),
        v4.new_code_cell("%pip install torch==2.4.1"),
        v4.new_code_cell("%%bash\nnvidia-smi"),
        v4.new_code_cell("import torch\n\nx = torch.ones(1)"),
        v4.new_code_cell("x.a()", outputs=[error]),
    ]
    title, script, message, bad = essence(read_text(nbformat.writes(v4.new_notebook(cells=cells))))
    assert (title, message, bad) == ("It fails", "no a here", {"torch": "2.4.1"})
    assert script.split() == ["import", "torch", "x", "=", "torch.ones(1)", "x.a()"]


def test_a_file_that_a_notebook_writes_is_written_by_the_script(tmp_path):
    error = v4.new_output("error", ename="KeyError", evalue="'x'", traceback=["KeyError: 'x'"])
    cells = [
        v4.new_code_cell("%%writefile layers.py\nimport yaml\ndef f():\n    return {yaml: 1}['x']"),
        v4.new_code_cell("import layers\nlayers.f()", outputs=[error]),
    ]
    script = read_text(nbformat.writes(v4.new_notebook(cells=cells))).repros[0].script
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert 'layers.py", line' in run.stderr and run.stderr.endswith("KeyError: 'x'\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<!DOCTYPE html>\n<html><body>It fails</body></html>", "saved web page"),
        ('{"cells": [{"cell_type": "code", "sou', "damaged or cut short"),
        ('{"number": 7}', "not that of `gh issue view"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        read_text(text)


def repro_of(title, code, fence="python"):
    return read_text(f"# {title}\n\n```{fence}\n{code}```\n\ntorch 2.4.1\n").repros[0]


METHOD = "def test_sum(self, device):\n    self.assertEqual(torch.ones(2, device=device).sum(), 2)\n"


@pytest.mark.parametrize(
    "code",
    ["@unittest.expectedFailure\n" + METHOD, "".join(f"+    {line}\n" for line in METHOD.splitlines())],
)
def test_a_bare_test_method_gets_its_class(code):
    repro = repro_of("sum fails", code)
    assert 'class Repro(TestCase):\n    def test_sum(self, device="cpu"):' in repro.script
    assert "put the test method into PyTorch's TestCase" in repro.edits
    assert "expectedFailure" not in repro.script


def test_a_test_whose_arguments_come_from_its_suite_cannot_run():
    report = read_text(f"# sum fails\n\n```python\n{METHOD.replace('self, device', 'self, device, op')}```\n")
    assert "nothing gives the test its argument" in report.missing[0]


@pytest.mark.parametrize(
    ("body", "compared"),
    [("x + 1", True), ("x + torch.rand(2)", False), ("x.half() / 3", False), ("torch.empty(2)", False)],
)
def test_only_what_ought_to_agree_is_compared_with_eager_mode(body, compared):
    code = f"import torch\n@torch.compile\ndef f(x):\n    return {body}\nprint(f(torch.ones(2)))\n"
    assert ("TORCHDYNAMO_DISABLE" in repro_of("Wrong result when compiled", code).script) == compared


def test_a_gpu_result_is_compared_with_the_cpu():
    repro = repro_of(
        "Wrong sum on the GPU, unlike the CPU", "import torch\nprint(torch.ones(2).cuda().sum())\n"
    )
    assert "ran it a second time on the CPU, to compare what it prints" in repro.edits


def test_a_variable_that_a_notebook_sets_is_set_in_the_script():
    report = read_text("It fails:\n\n```python\n%env MODE=1\nimport torch\ntorch.ones(1).view(2)\n```\n")
    assert report.repros[0].script.startswith("import os; os.environ['MODE'] = '1'\n")


def test_a_setting_that_an_error_advises_does_not_go_before_the_script():
    advice = "You can hide this error by setting:\n    import torch._dynamo\n    torch._dynamo.config.suppress_errors = True"
    script = "```\nimport torch\ntorch.compile(print, fullgraph=True)()\n```"
    report = read_text(f"# Compiling\n\n{script}\nError\n\nUnsupported: call_function print\n\n{advice}\n")
    assert "fullgraph" in report.repros[0].script


FAILING = v4.new_code_cell(
    "torch.ones(1).a()",
    outputs=[
        v4.new_output(
            "error", ename="RuntimeError", evalue="no a here", traceback=["RuntimeError: no a here"]
        )
    ],
)


def notebook_of(*cells):
    cells = [v4.new_code_cell(each) if isinstance(each, str) else each for each in cells]
    return nbformat.writes(v4.new_notebook(cells=[*cells, FAILING]))


@pytest.mark.parametrize(
    "cell",
    [
        "! pip install torch==2.4.1",
        "pip install torch==2.4.1",
        "!pip3 -q install numpy \\\n    torch==2.4.1",
        "import sys\n!{sys.executable} -m pip install torch==2.4.1",
        "%%capture\n!uv pip install torch==2.4.1",
        "%%bash\npip install torch==2.4.1",
        "log = !pip install torch==2.4.1",
        "if True:\n    %pip install torch==2.4.1",
        "%matplotlib inline\n%conda install pytorch=2.4.1\nprint?\n??print\n!!ls\n!./setup.sh",
    ],
)
def test_a_notebook_keeps_its_script_and_version_however_it_installs(cell):
    _, script, message, bad = essence(read_text(notebook_of(cell, "import torch")))
    assert (message, bad, script.split()[-3:]) == (
        "no a here",
        {"torch": "2.4.1"},
        ["import", "torch", "torch.ones(1).a()"],
    )
    assert "install" not in script


def test_a_cells_commands_become_python_and_its_strings_stay():
    cell = "x = !echo 7\ny = %time int(x[0]) + 1\nfor _ in x:\n    !ls\n    %timeit -n 1 y += 1\n"
    cell += 's = """\n!a\n%b"""\nz = (y\n%y)'
    repro = read_text(notebook_of(f"%%time\n{cell}", "import torch")).repros[0]
    exec(repro.script.partition("import torch")[0], names := {})
    assert [names[each] for each in "xysz"] == [["7"], 9, "\n!a\n%b", 0]
    assert "left out `!ls`" in repro.edits


def test_what_an_installer_prints_is_not_the_reports_version_or_error():
    log = "Collecting torch==2.4.1\n  Found existing installation: torch 2.1.0\nERROR: torchaudio requires torch==2.1.0\n"
    cell = v4.new_code_cell(
        "!pip install torch==2.4.1\nimport torch", outputs=[v4.new_output("stream", text=log)]
    )
    assert essence(read_text(notebook_of(cell)))[2:] == ("no a here", {"torch": "2.4.1"})


def test_plots_do_not_count_toward_the_size_limit_and_text_does(tmp_path):
    def read(kind):
        shown = v4.new_output("display_data", {"text/plain": "<Figure>", kind: "A" * 2_000_000})
        picture = v4.new_markdown_cell(f"![a](data:image/png;base64,{'A' * 1_100_000})")
        (tmp_path / "n.ipynb").write_text(
            notebook_of(picture, v4.new_code_cell("import torch", outputs=[shown]))
        )
        return read_source(str(tmp_path / "n.ipynb"), Profiles(), upstream=False)

    assert essence(read("image/png"))[2] == "no a here"
    with pytest.raises(BadInput, match="larger than 1 MB"):
        read("text/plain")


def gh_comment(author, body):
    return f"author:\t{author}\nassociation:\tnone\nedited:\tfalse\nstatus:\tnone\n--\n{body}\n--\n"


def test_comments_without_their_issue_are_refused_unless_one_is_a_whole_report():
    advice = gh_comment("helper", "Try this:\n```python\nimport torch\ntorch.ones(1).b()\n```")
    with pytest.raises(BadInput, match="comments and not the issue"):
        read_text(advice)
    assert essence(read_text(advice + gh_comment("me", BODY) + gh_comment("me", COMMENT)))[1:] == PLAIN[1:]


def test_what_gh_shows_on_a_terminal_reads_like_the_issue():
    screen = (
        "It fails owner/repo#7\nOpen \u2022 me opened about 2 days ago \u2022 1 comment\nLabels: bug\n\n"
        "    import torch\n    torch.ones(1).a()\n\n    RuntimeError: no a here\n\n"
        f"me (Contributor) \u2022 1d \u2022 Newest comment\n\n  {COMMENT}\n\nView this issue on GitHub: https://git.example/7\n"
    )
    assert essence(read_text(screen)) == PLAIN
