import subprocess
import sys

import pytest

from torchbisect.report import Post, read_script, read_text, read_thread, with_script

ERROR = "\n\n```\nKeyError: 'x'\n```\n"
BODY = "import torch\nx = torch.ones(2)\nprint(x.foo())"


def fenced(code):
    return f"```python\n{code}\n```\n"


def only(text):
    [repro] = read_text(text).repros
    return repro


@pytest.mark.parametrize(
    "shape",
    [
        "```python\n{}\n```",
        "~~~\n{}\n~~~",
        "```cpp\n{}\n```",
        "```{}```",
        "Run this: ```python\n{}\n```",
        "`{}`",
        "Run this\n{}\nand see",
        "'''\n{}\n'''",
        "<pre><code>{}</code></pre>",
        "<details><summary>code</summary>\n```py\n{}\n```\n</details>",
        "```\n$ cat a.py\n{}\n$ python a.py\n```",
        "```sh\npython - <<'EOF'\n{}\nEOF\n```",
        '```sh\npython -c "\n{}\n"\n```',
        "```\n{}\n\nOutput:\ntensor([1., 1.])\n```",
    ],
)
def test_the_script_is_found_whatever_holds_it(shape):
    assert only(shape.format(BODY) + ERROR).script == BODY + "\n"


@pytest.mark.parametrize("margin", ["    ", "\t", "> "])
def test_indented_and_quoted_code(margin):
    text = "Like so:\n\n" + "\n".join(margin + line for line in BODY.split("\n"))
    assert only(text + ERROR).script == BODY + "\n"


def test_unfenced_code_keeps_comments_and_blank_lines():
    code = "import torch\n\n# the model\n\ndef f(x):\n\n    return x + 1\n\n# go\nf(torch.ones(1))"
    script = only(f"My code:\n\n{code}\n\nThanks a lot." + ERROR).script
    assert "import torch" in script and "    return x + 1" in script and script.endswith("f(torch.ones(1))\n")


def test_a_session_prints_what_its_prompt_echoed(tmp_path):
    (tmp_path / "shapes.py").write_text("def show(): print('shown')\nsides = 'four'")
    session = ">>> import shapes\n>>> shapes.sides\n'three'\n>>> shapes.show()\nshown\n>>> 1, 2\n(1, 2)"
    repro = only(fenced(session) + "That is wrong.")
    (tmp_path / "repro.py").write_text(repro.script)
    done = subprocess.run([sys.executable, "repro.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "'four'\nshown\n(1, 2)\n"
    assert any("echo" in edit for edit in repro.edits)


def test_a_slip_earlier_in_a_session_is_left_out():
    session = ">>> torch.onse(1)\nAttributeError: onse\n>>> torch.ones(-1)\nRuntimeError: negative"
    assert only(fenced(session)).script == "import torch\ntorch.ones(-1)\n"


def test_missing_imports_are_added_and_listed():
    repro = only(fenced("print(F.relu(nn.Linear(1, 1)(torch.tensor(np.ones(1)))))") + ERROR)
    assert set(repro.edits) == {
        "added import torch.nn.functional as F",
        "added from torch import nn",
        "added import torch",
        "added import numpy as np",
    }
    assert set(repro.packages) == {"torch", "numpy"}


def test_setup_is_joined_to_the_failing_variant_only():
    text = fenced("import torch\nx = torch.ones(2)") + "This works:\n" + fenced("x.sum(0)")
    script = only(text + "This does not:\n" + fenced("x.sum(1)") + ERROR).script
    assert "x = torch.ones(2)" in script and "x.sum(1)" in script and "x.sum(0)" not in script


def test_imports_and_settings_in_a_block_of_their_own_are_kept():
    text = (
        fenced("import torch\ntorch.set_default_dtype(torch.half)") + "then\n" + fenced("torch.ones(2).det()")
    )
    assert "set_default_dtype" in only(text + ERROR).script


def test_plausible_scripts_are_kept_likeliest_first():
    text = (
        fenced("import torch\ntorch.ones(1).a()")
        + "Or shorter:\n"
        + fenced("import torch\ntorch.b()")
        + ERROR
    )
    assert [each.script.split("\n")[1] for each in read_text(text).repros] == [
        "torch.b()",
        "torch.ones(1).a()",
    ]


def test_a_workaround_is_not_the_repro():
    assert not read_text("My model raises KeyError. As a workaround:\n" + fenced(BODY)).repros


LAYERS = "import yaml\ndef f():\n    return {yaml: '\\n\u00e9'}['x']"


@pytest.mark.parametrize(
    "files",
    [
        "`layers.py`:\n" + fenced(LAYERS) + "`main.py`:\n" + fenced("from layers import f\nf()"),
        "`main.py` contents:\n"
        + fenced("import layers\nlayers.f()")
        + "`layers.py` contents:\n"
        + fenced(LAYERS),
        fenced(f"%%writefile layers.py\n{LAYERS}") + "Then:\n" + fenced("import layers\nlayers.f()"),
        fenced(f"# layers.py\n{LAYERS}\n'''Quotes.'''") + "Then:\n" + fenced("import layers\nlayers.f()"),
        fenced(f"# layers.py\n{LAYERS}")
        + fenced("# model.py\nimport layers\ndef g():\n    layers.f()")
        + fenced("# main.py\nimport model\nmodel.g()"),
    ],
)
def test_other_files_stay_modules_and_are_not_sought_on_an_index(files, tmp_path):
    report = read_text(files + ERROR)
    (tmp_path / "repro.py").write_text(report.repros[0].script, "utf-8")
    run = subprocess.run([sys.executable, "repro.py"], cwd=tmp_path, capture_output=True, text=True)
    assert 'layers.py", line' in run.stderr and run.stderr.endswith("KeyError: 'x'\n")
    assert "wrote layers.py at the start of the script" in report.repros[0].edits
    assert report.repros[0].packages == ("pyyaml",)


def test_someone_elses_script_serves_when_the_reporter_has_none():
    report = read_thread("", [Post("ann", "KeyError: 'x'"), Post("bob", "Minimal repro:\n" + fenced(BODY))])
    assert report.repros[0].script == BODY + "\n"


@pytest.mark.parametrize(
    ("line", "command", "variables"),
    [
        ("python a.py --size 3 2>&1 | tee log", "python repro.py --size 3", {}),
        ("$ A_B=1 python3.9 -O a.py", "python -O repro.py", {"A_B": "1"}),
        ("export A_B='x y'\nLD_PRELOAD=/a.so python a.py", "python repro.py", {"A_B": "x y"}),
        (
            "torchrun --nproc-per-node 4 a.py",
            "python -m torch.distributed.run --nproc-per-node 4 repro.py",
            {},
        ),
        ("python /home/me/bugs/a.py 7", "python repro.py 7", {}),
        ("python collect_env.py", "python repro.py", {}),
    ],
)
def test_how_it_was_started(line, command, variables):
    repro = only(fenced(BODY) + f"```\n{line}\n```" + ERROR)
    assert (" ".join(repro.command), repro.variables) == (command, variables)


@pytest.mark.parametrize(
    ("code", "missing"),
    [
        ("import torch\nmodel(torch.ones(1))", "uses model without"),
        ("import torch\nm = ...\nm(torch.ones(1))", "excerpt"),
        ("import torch\ntorch.load('w.pt')", "the file w.pt"),
        ("import torch\nfrom pathlib import Path\np = Path('d') / 'w.pt'\ntorch.load(p)", "w.pt"),
        ("import torch, sys\ntorch.load(sys.argv[1])", "file"),
        ("import torchvision\ntorchvision.datasets.ImageNet('/data/in', split='val')", "/data/in"),
        ("import torch\n*a = torch.ones(1)", "valid Python"),
        ("import torch\nfrom models import Net\nNet()", "own module models"),
        ("import torch\ndef f(x):\nreturn x\nf(torch.ones(1))", "valid Python"),
        ("import torch\nclass A(torch.nn.Module):\n    def forward(self, x):\n        return x", "calls"),
        ("from torch.nn import *\nLinear(1, 1)(batch)", "batch"),
    ],
)
def test_what_is_missing(code, missing):
    report = read_text(fenced(code) + ERROR)
    assert not report.repros
    [named] = report.missing
    assert missing in named


def test_a_script_that_lacks_only_a_file_is_kept_aside():
    assert "w.pt" in read_text(fenced("import torch\ntorch.load('w.pt')") + ERROR).awaiting_files[0].script


@pytest.mark.parametrize(
    "code",
    [
        "import torch\ntorch.save(1, 'w.pt')\ntorch.load('w.pt')",
        "import torch\nwith open('w', 'wb') as f:\n    torch.save(1, f)\ntorch.load('w')",
        "import torch, io\ntorch.load(io.BytesIO(b''))",
        "import torch\ntorch.ones(2, 2).select(0, 1)[..., 0].__getitem__(...)",
        "import torch\ntry:\n    torch.a()\nexcept KeyError as e:\n    print(e)",
        "from torch.nn import *\nLinear(1, 1).a()",
        "import torch\ndisplay(torch.ones(1).a())",
    ],
)
def test_complete_scripts(code):
    assert code in only(fenced(code) + ERROR).script


@pytest.mark.parametrize(
    ("code", "environment", "device"),
    [
        ("torch.ones(1).cuda()", "", "cuda"),
        ("torch.ones(1)  # also with 'cuda'", "GPU 0: Tesla T4", "cpu"),
        ("torch.ones(1, device=f'cuda:{0}')", "", "cuda"),
        (
            "torch.ones(1).to('cuda' if torch.cuda.is_available() else 'cpu')",
            "Is CUDA available: True",
            "cuda",
        ),
        (
            "torch.ones(1).to('cuda' if torch.cuda.is_available() else 'cpu')",
            "Is CUDA available: False",
            "cpu",
        ),
        ("torch.ones(1).to('mps' if torch.backends.mps.is_available() else 'cpu')", "macOS 14.1", "mps"),
        ("torch.ones(1).cuda()", "torch==2.4.0+rocm6.1", "other"),
        ("print(torch.ones(1).device.type == 'cuda')", "", "cpu"),
    ],
)
def test_device(code, environment, device):
    assert read_text(fenced(code) + ERROR + environment).device == device


def test_tests_that_nothing_calls_are_run():
    assert read_script("import torch\ndef test_a():\n    torch.a()\n").script.endswith("\ntest_a()\n")
    by_pytest = read_script("import torch\ndef test_a(tmp_path):\n    torch.a()\n")
    assert by_pytest.command[:3] == ("python", "-m", "pytest") and "pytest" in by_pytest.packages


def test_a_users_file_is_left_as_it_is():
    text = '# /// script\n# dependencies = ["Foo_Bar>=1", "a @ https://example.org/a.whl"]\n# ///\nimport cv2\ngo()\n'
    repro = read_script(text)
    assert (repro.script, repro.edits, repro.requirements) == (text, (), ("foo-bar>=1",))
    assert repro.packages == ("opencv-python-headless", "foo-bar")


def test_a_file_for_another_python_still_names_its_packages():
    assert read_script("import torch\nprint torch.ones(1).cuda(async=True)\n").packages == ("torch",)


def test_a_given_script_replaces_the_reports_and_decides_the_device():
    report = with_script(read_text("KeyError: 'x' on the GPU"), "import torch\ntorch.ones(1)\n")
    assert (report.missing, report.device, len(report.repros)) == ((), "cpu", 1)


def test_a_variable_in_a_sentence_is_set_only_if_the_failure_needs_it():
    words = "It fails only with `A_B=1`. Setting `C_D=1` hides it. I looked at `TORCH_LOGS=all`."
    assert only(fenced(BODY) + words + ERROR).variables == {"A_B": "1"}


@pytest.mark.parametrize("call", ["yaml.load('plain')", "yaml.load('a: 1')", "toml.load('[a]')"])
def test_a_document_given_to_a_loader_is_not_a_missing_file(call):
    report = read_text(f"```python\nimport toml, yaml\n{call}\n```\n\nTypeError: missing 1 argument")
    assert (len(report.repros), report.missing) == (1, ())
