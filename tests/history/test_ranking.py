import tracemalloc

import pytest

from support.repos import FIRST_DAY
from torchbisect.core.probe import Trace
from torchbisect.core.values import Frame, Raised
from torchbisect.history import Clues
from torchbisect.history.clues import read_leads
from torchbisect.history.git import blob_id


@pytest.fixture
def scores(repo, opened):
    """Scores by name for changes made in turn, among commits that have nothing to do with anything."""

    def score(start, changes, clues, **profile):
        first = repo.commit({"pkg/__init__.py": ""} | start)
        noise = [({f"pkg/noise{number}.py": "filler = 1\n"}, "Tidy") for number in range(10)]
        steps = [change if isinstance(change, tuple) else (change, "Tidy") for change in changes.values()]
        last = repo.commits([*steps, *noise])[-1]
        history = opened(**profile)
        found = history.rank(history.between(first, last), clues)
        assert found[len(changes) :] == [0] * len(noise)
        return dict(zip(changes, found, strict=False))

    return score


def error(message, *frames):
    return (Raised(type="RuntimeError", message=message, frames=frames),)


def methods(first, second):
    return f"class Box:\n  def area(me):\n    return {first}\n\n  def size(me):\n    return {second}\n"


@pytest.mark.parametrize(
    "clues",
    [
        Clues(raised=error("", Frame(file="site-packages/pkg/box.py", line=6, function="size"))),
        Clues(trace=Trace(functions=(("pkg/box.py", "size"),))),
    ],
)
def test_the_function_that_ran_beats_its_file(scores, clues):
    changes = {"file": {"pkg/box.py": methods(1, 0)}, "function": {"pkg/box.py": methods(1, 1)}}
    found = scores({"pkg/box.py": methods(0, 0)}, changes, clues)
    assert found["function"] > found["file"] > 0


def test_the_marked_name_beats_the_rest_of_its_line_and_its_callers(scores):
    message = (
        "no good:\n  f(x.stride, x.offset)\n    ~~~~~~~~ <--- HERE\ncalled from\n  outer()\n  ~~~~~ <--- HERE"
    )
    changes = {
        word: {f"csrc/{at}.cpp": f"int {word};\n"} for at, word in enumerate(["offset", "stride", "outer"])
    }
    found = scores({}, changes, Clues(raised=error(message)))
    assert found["stride"] > max(found["offset"], found["outer"]) > 0


def test_in_a_wrapped_traceback_the_last_marker_and_line_count_most():
    message = "most recent call last:\n outer()\n ~~~~~\n inner()\n ~~~~~\nOops: rows must all be even"
    leads = read_leads(Clues(raised=error(message)))
    assert leads.words["inner"] > leads.words["outer"]
    assert "must all be even" in leads.phrases


def test_a_rare_word_beats_a_common_one(scores):
    changes = {f"common{number}": {f"pkg/c{number}.py": "tensor\n"} for number in range(5)}
    found = scores({}, changes | {"rare": {"pkg/r.py": "cummax\n"}}, Clues(script="tensor.cummax()"))
    assert found["rare"] > 2 * found["common0"] > 0


def test_a_small_diff_beats_a_sweeping_one_and_code_beats_comments(scores):
    changes = {
        "small": {"pkg/a.py": "cummax\n"},
        "sweeping": {"pkg/b.py": "cummax\n" + "filler\n" * 2000},
        "comment": {"pkg/c.py": "# cummax\n"},
        "docs": ({"docs/a.py": "cummax\n"}, "cummax"),
        "subject": ({"pkg/d.py": "filler\n"}, "Speed up cummax"),
        "tested": {"pkg/e.py": "filler\n", "test/test_e.py": "cummax\n"},
    }
    found = scores({}, changes, Clues(trace=Trace(operators=("cummax",))))
    assert found["small"] > found["sweeping"] > found["comment"] == found["docs"] == 0
    assert found["subject"] > found["tested"] > 0


def test_native_code_near_the_traceback_beats_native_code_elsewhere(scores):
    changes = {"near": {"pkg/csrc/jit/a.cpp": "stride\n"}, "far": {"pkg/csrc/io/a.cpp": "stride\n"}}
    frame = Frame(file="site-packages/pkg/jit/__init__.py", line=1, source="x.stride")
    found = scores({}, changes, Clues(raised=error("", frame)))
    assert found["near"] > found["far"] > 0


def test_native_code_is_found_by_the_message_that_it_raises_or_the_file_that_it_names(scores):
    check = 'fail("rows of ", name, " must all be even");\n'
    changes = {"raises": {"csrc/a.cpp": check + "int q;\n"}, "named": {"csrc/b.cpp": "int q;\n"}}
    clues = Clues(raised=error("rows of 'x' must all be even\nat /build/csrc/b.cpp:12"))
    assert all(scores({"csrc/a.cpp": check}, changes, clues).values())


def test_a_pin_is_suspect_when_the_pinned_package_ran(scores):
    clues = Clues(trace=Trace(functions=(("triton/compiler.py", "compile"),)))
    changes = {"triton": {".ci/a.txt": "3.1"}, "nccl": {".ci/b.txt": "2.2"}}
    found = scores({}, changes, clues, pin_files={".ci/a.txt": "triton", ".ci/b.txt": "nccl"})
    assert found["triton"] > found["nccl"] == 0


def test_a_blob_that_the_clone_lacks_spoils_nothing_else(repo, opened):
    first = repo.commit({"pkg/__init__.py": ""})
    last = repo.commit({"pkg/a_huge.py": "huge\n", "pkg/b.py": "rows must all be even\n"})
    lost = blob_id(b"huge\n")
    (repo.path / "objects" / lost[:2] / lost[2:]).unlink()
    history = opened()
    assert history.rank(history.between(first, last), Clues(raised=error("rows must all be even")))[0] > 0


def test_the_diffs_of_a_long_range_are_never_held_in_memory(repo, opened):
    steps = [({f"pkg/m{number % 50}.py": f"step{number} " + "." * 8000}, "Step") for number in range(1200)]
    commits = repo.commits([({"pkg/__init__.py": ""}, "Start"), *steps], day=FIRST_DAY)
    history = opened()
    tracemalloc.start()
    try:
        found = history.rank(history.between(commits[0], commits[-1]), Clues(script="step1199"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [at for at, score in enumerate(found) if score] == [1199]
    assert peak < 5000 * len(steps)
