"""What is known is said while the search goes on."""

from support.toy import SCRIPT


def so_far(text):
    return [line for line in text.splitlines() if line.startswith("So far")]


def test_a_log_gets_the_answer_as_it_grows(world, bisect):
    world.library(broken=range(13, 40))
    _, _, err = bisect("run", "report.md", "--until=releases")
    lines = so_far(err)
    early = "So far: reproduces on toylib 1.2.0; still fails on the newest release (1.4.0)"
    assert lines[:2] == ["So far: reproduces on toylib 1.2.0.", f"{early}."]
    assert lines[-1] == f"{early}; toylib broke between 1.1.0 and 1.2.0."
    assert err.index(early) < err.index("releases: toylib") and len(lines) == len(set(lines))


def test_one_version_that_is_tried_is_not_called_the_newest(world, bisect):
    world.library(broken=range(13, 40))
    _, out, err = bisect("try", world.file("a.py", SCRIPT), "--on=toylib==1.2.0")
    assert "cannot split" in out and so_far(err) == []
