"""Swapped code is really imported and run."""

import subprocess
import sys
from textwrap import dedent

import pytest

from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Symbol, Trace
from torchbisect.pycode.functions import compare
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.patch import patch
from torchbisect.pycode.functions.swap import swap

CORE = "toy/core.py"


def files_of(files):
    files = {CORE: files} if isinstance(files, str) else files
    return {path: dedent(text).encode() for path, text in ({"toy/__init__.py": ""} | files).items()}


def code(files):
    return Code(files_of(files).get)


def printed(folder, base, donor, names, expression="core.f()"):
    symbols = [Symbol(*name.split("::")) if "::" in name else Symbol(CORE, name) for name in names]
    for path, text in (files_of(base) | swap(symbols, (), code(donor), code(base))).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text)
    script = f"from toy import core; print({expression})"
    return subprocess.check_output([sys.executable, "-S", "-c", script], cwd=folder, text=True).strip()


BASE = "def f():\n    return 1\n\ndef g():\n    return 1"
CASES = {
    "only the one named": (BASE, "def f():\n    return 10 + g()\ndef g():\n    return 5\n", ["f"], "11"),
    "new helpers, constants and imports": (
        BASE,
        "import math\nN = math.floor(2.5)\ndef h():\n    return N\ndef f(x: 'Absent' = N):\n    return h() + x\n",
        ["f"],
        "4",
    ),
    "a new decorator": (
        BASE,
        "def twice(k):\n    return lambda: 2 * k()\n@twice\ndef f():\n    return 4\n",
        ["f"],
        "8",
    ),
    "a name that only an annotation uses": (
        BASE,
        "from typing import Any\ndef f() -> Any:\n    return 3\n",
        ["f"],
        "3",
    ),
    "annotations that the other file never evaluates": (
        BASE,
        "from __future__ import annotations\ndef f(x: Absent[\n  int] = 3) -> Gone:\n    return x\n",
        ["f"],
        "3",
    ),
    "a new module and package": (
        BASE,
        {
            CORE: "from .sub.deep import h\ndef f():\n    return h()\n",
            "toy/sub/__init__.py": "",
            "toy/sub/deep.py": "from toy import SEVEN\ndef h():\n    return SEVEN\n",
            "toy/__init__.py": "SEVEN = 7\n",
        },
        ["f"],
        "7",
    ),
    "a new setting": (
        {CORE: BASE, "toy/config.py": "old = 1\n"},
        {
            CORE: "from toy import config\ndef f():\n    return config.new\n",
            "toy/config.py": "old = 2\nnew = 6\n",
        },
        ["f"],
        "6",
    ),
    "a default": (
        {CORE: "from . import config\nf = lambda: config.size\n", "toy/config.py": "size = 1\n"},
        {"toy/config.py": "size = 9\n"},
        ["toy/config.py::size"],
        "9",
    ),
    "an import that now names another function": (
        "from math import floor as r, pi\ndef f():\n    return r(pi)\n",
        "from math import ceil as r\n",
        ["r"],
        "4",
    ),
    "a method and the new one that it calls": (
        "class A:\n    def m(self):\n        return 1\nf = A().m\n",
        "class A:\n    K = 5\n    def n(self):\n        return self.K\n    def m(self):\n        return self.n()\n",
        ["A.m"],
        "5",
    ),
    "an override that the other version lacks": (
        "class A(list):\n    def __len__(self):\n        return 9\ndef f():\n    return len(A())\n",
        "class A(list):\n    pass\n",
        ["A.__len__"],
        "0",
    ),
    "a registration that the other version lacks": (
        "T = []\n@T.append\ndef rule():\n    pass\ndef f():\n    return len(T)\n",
        "T = []\n",
        ["rule"],
        "0",
    ),
    "a class's bases": (
        "class A:\n    x = 1\ndef f():\n    return isinstance(A(), dict)\n",
        "class A(\n    dict,\n):\n    x = 2\n",
        ["A"],
        "True",
    ),
    "a property with its setter": (
        "class A:\n  @property\n  def p(s): return 1\n  @p.setter\n  def p(s, v): pass\n"
        "def f(): a = A(); a.p = 3; return a.p\n",
        "class A:\n  @property\n  def p(s): return s.v\n  @p.setter\n  def p(s, v): s.v = v\n",
        ["A.p"],
        "3",
    ),
    "after a future import": (
        '"""Doc."""\nfrom __future__ import annotations\n' + BASE,
        "import os\ndef f():\n    return os.sep\n",
        ["f"],
        "/",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_swapping(case, tmp_path):
    base, donor, names, expected = CASES[case]
    assert printed(tmp_path, base, donor, names) == expected


@pytest.mark.parametrize(
    ("other", "differs"),
    [
        ('def f(x: int) -> int:\n    """Doc."""\n    # Why.\n    return (x\n        + 1)\n', False),
        ("def f(x):\n    return x + 1.0\n", True),
        ("def f(x):\n    return 1 + x\n", True),
        ("def f(x=0):\n    return x + 1\n", True),
        ("@cache\ndef f(x):\n    return x + 1\n", True),
        ("", True),
    ],
)
def test_only_behaviour_makes_a_difference(other, differs):
    symbol = Symbol(CORE, "f")
    assert (
        compare.differing([symbol], code("def f(x):\n    return x + 1\n"), code(other)) == [symbol] * differs
    )


START = "def f(x):\n    'Old words.'\n    hook()\n    y = x['a']\n    hook()\n    return y\n"
GOAL = "from copy import copy\n" + START.replace("y = x['a']", "# Why.\n    y = copy(x['a'])").replace(
    "Old", "New"
)


def test_a_commits_edits_are_made_though_their_neighbours_indentation_and_quotes_differ():
    base = 'def f(x):\n    with lock:\n        y = x["a"]\n    return y\n'
    patched = patch([Symbol(CORE, "f")], code(START), code(GOAL), code(base))[CORE].decode()
    assert patched == "from copy import copy\n" + base.replace('x["a"]', "copy(x['a'])")


@pytest.mark.parametrize("base", ["def f(x):\n    y = x['b']\n    return y\n", "def g():\n    pass\n"])
def test_edits_to_lines_that_the_wheel_lacks_are_refused(base):
    with pytest.raises(Unavailable):
        patch([Symbol(CORE, "f")], code(START), code(GOAL), code(base))


def test_a_trace_tells_namesakes_apart_and_cannot_leave_the_package(tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "secret.py").write_text("def f():\n    pass\n")
    (tmp_path / "toy/a.py").write_text("N = 1\nclass A:\n  def m(s): pass\nclass B:\n  def m(s): return N\n")
    outside = [("../secret.py", 1), (str(tmp_path / "secret.py"), 1), ("a\0.py", 1)]
    found = compare.executed(Trace(starts=(("a.py", 5), *outside)), Code.under(tmp_path / "toy"))
    assert found == {Symbol("a.py", name) for name in ("B.m", "B", "N")}


def test_a_renamed_function_is_shown_as_one_diff_with_the_lines_of_its_file():
    body = "    a = 1\n    b = 2\n    c = 3\n"
    old, new = code(f"def f():\n{body}    return a\n"), code(f"\n\n\ndef g():\n{body}    return b\n")
    (change,) = compare.changes([Symbol(CORE, "f"), Symbol(CORE, "g")], old, new)
    assert change.name == "g" and change.diff.startswith("@@ -1,5 +4,5 @@\n")
    assert change.diff.endswith("-    return a\n+    return b\n")


@pytest.mark.parametrize(
    ("body", "brought"), [("inner = 1; return inner", ()), ("return x.inner", ("A.inner",))]
)
def test_a_member_comes_along_only_when_it_is_used_as_one(body, brought):
    text = f"class A:\n    inner: int\ndef f(x):\n    {body}\n"
    code = Code({"m.py": text.encode()}.get)
    found = compare.mentioned([Symbol("m.py", "f")], {Symbol("m.py", "A.inner")}, code)
    assert tuple(each.name for each in found) == brought
