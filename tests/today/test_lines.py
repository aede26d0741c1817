"""From two wheels to the hunks that flip the result."""

import random
import re

import pytest

from torchbisect.core.probe import Symbol, Trace
from torchbisect.pycode.functions import compare, showing, tables
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.hunks import hunk_of, hunks, mixed
from torchbisect.pycode.functions.moves import Moves
from torchbisect.pycode.functions.swap import swap
from torchbisect.pycode.functions.usage import Usage
from torchbisect.render import markdown
from torchbisect.render.findings import changes
from torchbisect.verdict import CodeChange, Finding

TWO = {"1.1.0": 0, "1.2.0": 1}
RAISES = 'raise ValueError(f"cannot split {number} into equal parts")'
F = Symbol("m.py", "f")


def code(text):
    return Code({"m.py": text.encode()}.get)


def shown(world, **options):
    verdict = world.run(only_range=True, good=["1.1.0"], **options)
    (finding,) = verdict.findings
    assert "functions-flip" in finding.note_codes
    return verdict, [(each.name, re.findall(r"(?m)^[-+].*", each.diff)) for each in finding.changes]


def test_only_the_hunk_that_flips_is_shown_though_the_whole_function_cannot_be_swapped(world):
    def core(new):
        return (
            f"{'import math' * new}\nfrom toylib import made\n\ndef halve(number):\n"
            f"    made.only_in_{new}()\n    a = 1\n    b = {new}\n    c = 3\n"
            f"    if {'math.fmod(number, 2)' if new else 'number is None'}:\n        {RAISES}\n    return number / 2\n"
        )

    def made(new):
        # Like a native module, it has nothing that could be brought along.
        return {"toylib/made.py": f"globals()['only_in_{new}'] = int\n"}

    world.library(core=core, generated=made, releases=TWO)
    verdict, found = shown(world)
    assert found == [("halve", ["-    if number is None:", "+    if math.fmod(number, 2):"])]
    assert "import math" not in markdown(verdict)


def test_an_operator_that_a_call_registers_at_import_is_found(world):
    def core(new):
        return (
            f"RULES = {{}}\nclass ops:\n    halve = 1\n\ndef refuse(number):\n    {RAISES}\n\n"
            + "RULES.setdefault(ops.halve, refuse)\n" * new
            + "def halve(number):\n    return RULES.get(1, float)(number)\n"
        )

    world.library(core=core, releases=TWO)
    assert [lines for _, lines in shown(world)[1]] == [["+RULES.setdefault(ops.halve, refuse)"]]


def test_a_header_that_is_compiled_at_run_time_is_swapped_as_a_file(world):
    core = (
        "def halve(number):\n    if 'odd' in open(__file__.replace('core.py', 'include/a.h')).read():\n"
        f"        {RAISES}\n"
    )

    def headers(new):
        text = f"int version = {new};\n\n\nint {'odd' if new else 'even'}();\n"
        return {"toylib/include/a.h": text, "toylib/include/b.h": f"int b = {new};\n"}

    world.library(core=lambda _: core, more=headers, releases=TWO)
    profile = world.file(
        "p.yaml", "name: toylib\ncompiled_at_run_time: {toylib/core.py: [toylib/include/*.h]}\n"
    )
    assert shown(world, profile=[profile])[1] == [("", ["-int even();", "+int odd();"])]


def test_one_of_several_rules_that_are_all_named_alike_is_swapped_and_registered():
    def rules(first, second):
        rule = "@rule({!r})\ndef _():\n    return {}\n"
        head = "T = {}\ndef rule(op):\n    return lambda f: T.update({op: f})\n"
        return code(head + rule.format("add", first) + rule.format("mul", second))

    names = {}
    exec(swap([Symbol("m.py", "rule(mul)")], (), rules(3, 4), rules(1, 2))["m.py"], names)
    assert {op: each() for op, each in names["T"].items()} == {"add": 1, "mul": 4}


def test_a_table_counts_only_where_it_names_what_the_script_uses():
    old, new = (
        code("import op\nA = [op.cat]\nB = [op.cat]\n"),
        code("import op\nA = [op.roll]\nB = [op.flip]\n"),
    )
    assert tables.naming("torch.roll(x)", [F], [], old, new) == {Symbol("m.py", "A"): {"roll"}}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def f():\n    g(1)\ndef g(a):\n    pass\n", "def f():\n    g(1, 2)\ndef g(a, b):\n    pass\n"),
        ("def f(s):\n    s.x = 1\ndef g(s):\n    s.x\n", "def f(s):\n    s.y = 1\ndef g(s):\n    s.y\n"),
        (
            "def f(d):\n    d['x'] = 1\ndef g(d):\n    d['x']\n",
            "def f(d):\n    d['y'] = 1\ndef g(d):\n    d['y']\n",
        ),
    ],
)
def test_functions_that_only_run_together_move_together(old, new):
    trace = Trace(starts=(("m.py", 1), ("m.py", 3), ("m.py", 5)), covered=(("m.py", (2, 4, 6)),))
    sides = [
        Usage(compare.Version(code(f"{text}def h():\n    return {at}\n"), trace), {"m.py"})
        for at, text in enumerate((old, new))
    ]
    f, g, h = (Symbol("m.py", name) for name in "fgh")
    for moves in (Moves([f, g, h], *sides), Moves([f, g, h], *sides[::-1])):
        assert [moves.of(each)[0] for each in (f, g, h)] == [{f, g}, {f, g}, {h}]


@pytest.mark.parametrize("seed", range(40))
def test_each_hunk_parses_alone_and_all_together_give_the_other_version(seed):
    def version(chance):
        shapes = [
            "    x = {}\n",
            "    if x:\n        y = {}\n",
            "    try:\n        x = {}\n    finally:\n        pass\n",
        ]
        body = "".join(chance.choice(shapes).format(at + chance.choice((0, 0, 50))) for at in range(8))
        return code(f"def f(x):\n{body}")

    old, new = version(chance := random.Random(seed)), version(chance)
    ours, theirs = old.get(F), new.get(F)
    numbers = range(len(found := hunks(ours, theirs)))
    assert [(each.theirs, each.ours) for each in found] == [
        (each.ours, each.theirs) for each in hunks(theirs, ours)
    ]
    assert mixed(ours, theirs, numbers).is_like(theirs)
    for number in numbers:
        assert mixed(ours, theirs, [number]).is_valid and mixed(theirs, ours, [number]).is_valid
        (change,) = showing.changes([hunk_of(F, number)], set(), old, new)
        heading, *rows = change.diff.splitlines()
        for sign, side in (("-", ours), ("+", theirs)):
            start, count = map(int, re.search(rf"\{sign}(\d+),(\d+)", heading).groups())
            lines = side.text.decode().splitlines()[start - 1 : start - 1 + count]
            assert lines == [row[1:] for row in rows if row[0] in (sign, " ")]


def test_a_long_diff_is_cut_between_lines():
    change = CodeChange(path="m.py", name="f", diff="+    some_words = 1\n" * 130)
    ((_, diff),) = changes(Finding(package="toylib", change="regression", changes=(change,)))
    assert diff == "+    some_words = 1\n" * 40 + "[90 more lines, which the JSON verdict has]\n"


def test_a_table_that_was_renamed_and_changed_is_shown_with_the_line_that_reads_it(world):
    def core(new):
        name = ("ODD", "REFUSED")[new]
        return f"{name} = [{7 * new}]\n\ndef halve(number):\n    if number in {name}:\n        {RAISES}\n"

    world.library(core=core, releases=TWO)
    lines = [line for _, each in shown(world)[1] for line in each]
    assert {"+    if number in REFUSED:", "+REFUSED = [7]", "-ODD = [0]"} <= {*lines}
