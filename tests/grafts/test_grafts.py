import platform
import shutil
from dataclasses import replace

import pytest

from support.grafted import make_calc
from support.index import make_wheel
from support.toy import toy_world
from torchbisect.render import markdown

pytestmark = pytest.mark.skipif(
    not shutil.which("g++") or platform.machine() != "x86_64", reason="grafts need g++ on x86-64"
)


@pytest.fixture(scope="module")
def calc(tmp_path_factory):
    with toy_world(tmp_path_factory.mktemp("grafts")) as world:
        yield make_calc(world)


@pytest.mark.parametrize(
    ("name", "path", "function", "line"),
    [
        pytest.param(
            "scale", "src/scale.cpp", "scale", "+  number += 1 * 2;", id="among others, with hidden imports"
        ),
        pytest.param("limit", "include/calc/clamp.h", "clamp", "number : 3;", id="in a header"),
        pytest.param(
            "fold", "src/kernels/fold.cpp", "fold_kernel", "+  return number + 1;", id="in a kernel"
        ),
        pytest.param(
            "shift", "src/shift.cpp", "shift", "+  number += 1;", id="conflicting with a later commit"
        ),
        pytest.param("flicker", "src/flicker.cpp", "flicker", "+  number += 1;", id="landed again"),
        pytest.param("guarded", "src/guarded.cpp", "guarded", "-  slip = 0;", id="back by other lines"),
        pytest.param("merged", "src/merged.cpp", "merged", "+  number += 1;", id="inside a merge"),
    ],
)
def test_a_regression_is_proved_with_its_lines(calc, name, path, function, line):
    verdict = calc.run(name)
    (finding,) = verdict.findings
    assert (finding.commit, finding.proved_by) == (calc.commits[name], "graft")
    (change,) = finding.changes
    assert (change.path, change.name) == (path, function) and line in change.diff
    assert "build" not in {probe.via for probe in verdict.probes}
    assert "recompiled into both wheels" in markdown(verdict)


def test_a_fix_in_a_hidden_function_is_proved(calc):
    (finding,) = [each for each in calc.run("pad", bad="1.0.0").findings if each.change == "fixed"]
    assert (finding.commit, finding.proved_by) == (calc.commits["pad"], "graft")


def test_a_table_that_the_older_wheel_needs_is_grafted_too(calc):
    (finding,) = calc.run("listed").findings
    assert (finding.commit, finding.proved_by) == (calc.commits["listed"], "graft")
    assert [each.path for each in finding.changes] == ["src/listed.cpp", "src/offset.cpp"]


@pytest.mark.parametrize(("name", "missing"), [("masked", "enough"), ("muted", "lasts")])
def test_a_commit_is_not_blamed_if_a_table_prevented_its_fault_then_or_later(calc, name, missing):
    (finding,) = calc.run(name).findings
    assert (finding.commit, finding.missing_check) == (None, missing)


def test_the_headers_say_which_sources_suit_a_wheel_of_no_known_commit(calc, world):
    """By its day and its Python files, the older wheel seems to be from after the culprit."""
    unstamped = {path: text for path, text in calc.wheels["1.0.0"].items() if path != "calc/version.py"}
    for version, files in (("1.0.0", unstamped), ("1.1.0", calc.wheels["1.1.0"])):
        world.index.add(make_wheel("calc", version, files, calc.repo.today))
    (finding,) = replace(calc, world=world).run("limit").findings
    assert (finding.commit, finding.proved_by) == (calc.commits["limit"], "graft")


@pytest.mark.parametrize(("name", "code"), [("tuned", "control-differs"), ("sealed", "graft-never-runs")])
def test_without_a_sound_control_nothing_is_claimed(calc, name, code):
    (finding,) = calc.run(name).findings
    assert (finding.commit, finding.likely, finding.changes) == (None, None, ())
    assert code in finding.note_codes
    assert finding.suspects[0] == calc.commits[name]


def test_a_change_that_flips_only_one_wheel_is_only_likely(calc):
    (finding,) = calc.run("pair").findings
    assert (finding.commit, finding.missing_check) == (None, "enough")
    assert finding.likely in (calc.commits["pair first"], calc.commits["pair second"])


def test_moving_a_bug_from_another_file_is_not_blamed(calc):
    (finding,) = calc.run("moved").findings
    assert finding.commit is None
    assert "surroundings-undo-it" in finding.note_codes


@pytest.mark.parametrize("options", [{"compile": "none"}, {"compile": "all", "no_build": True}])
def test_grafts_can_be_switched_off(calc, options):
    verdict = calc.run("limit", **options)
    assert verdict.findings[0].commit is None
    assert not {"graft", "build"} & {probe.via for probe in verdict.probes}


@pytest.mark.engine
@pytest.mark.real
def test_grafts_compile_and_run_in_containers(calc):
    (finding,) = calc.run("limit", sandbox="docker").findings
    assert (finding.commit, finding.proved_by) == (calc.commits["limit"], "graft")
