from support.toy import FAILS, WORKS, claims, report_of

TRACEBACK = """\
```
Traceback (most recent call last):
  File "train.py", line 80, in <module>
    main()
  File "/opt/env/lib/python3.11/site-packages/toylib/core.py", line {line}, in halve
    raise ValueError(f"cannot split {{number}} into equal parts")
{more}ValueError: cannot split 7 into equal parts
```
"""


def traceback(line=22, more=""):
    return TRACEBACK.format(line=line, more=more)


def profile(world):
    """The failing line is the 22nd in 1.2.0 and 1.3.0 alone."""
    world.library(
        core=lambda commit: "\n" * (20 if commit in (20, 30) else commit) + (FAILS if commit > 12 else WORKS)
    )
    return [world.file("toylib.yaml", "name: toylib\n")]


def test_frames_name_the_version_even_with_nothing_to_run(world):
    verdict = world.run(f"Training stops.\n\n{traceback()}", profile=profile(world))
    assert (verdict.status, verdict.exit_code) == ("no-repro", 1)
    assert verdict.notes == ("The reporter's frames fit toylib 1.2.0 and 1.3.0.",)


def test_a_claim_that_the_frames_contradict_is_said_and_the_fitting_version_is_run(world):
    verdict = world.run(
        report_of(outcome=traceback(), versions="toylib==1.1.0"), profile=profile(world), until="releases"
    )
    assert (
        "The reporter's frames fit toylib 1.2.0 and 1.3.0, and not the 1.1.0 that is claimed."
        in verdict.notes
    )
    assert verdict.reported == {"toylib": "1.3.0"}
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}


def test_a_claim_that_fits_costs_one_wheel_and_no_note(world):
    verdict = world.run(f"With toylib 1.3.0 training stops.\n\n{traceback()}", profile=profile(world))
    assert verdict.notes == ()
    assert {path for _, path, _ in world.index.requests if path.endswith(".whl")} == {
        "/files/toylib-1.3.0-py3-none-any.whl"
    }


def test_frames_that_fit_nothing(world):
    verdict = world.run(f"Training stops.\n\n{traceback(line=500)}", profile=profile(world))
    assert verdict.notes == ("The reporter's frames fit no release of toylib on the index.",)


def test_a_failure_in_another_project_is_said(world):
    more = '  File "/opt/env/lib/python3.11/site-packages/plugin/hooks.py", line 4, in call\n    fail()\n'
    verdict = world.run(f"Training stops.\n\n{traceback(more=more)}", profile=profile(world))
    assert "The failing frame lies in another project, plugin (plugin/hooks.py, line 4)." in verdict.notes


def test_a_package_with_no_profile_that_the_script_uses_is_not_another_project(world):
    profile(world)
    verdict = world.run(report_of(outcome=traceback()), until="releases")
    assert verdict.status == "found" and "raised-in-other-project" not in verdict.note_codes


def test_a_claim_is_not_doubted_because_its_wheel_cannot_be_read(world):
    files = profile(world)
    world.index.fail(r"toylib-1\.3\.0.*whl", "gone", times=100)
    verdict = world.run(f"With toylib 1.3.0 training stops.\n\n{traceback()}", profile=files)
    assert verdict.notes == ()


def test_releases_that_cannot_be_read_are_counted(world):
    files = profile(world)
    world.index.fail(r"toylib-1\.3\.0.*whl", "gone", times=100)
    verdict = world.run(f"Training stops.\n\n{traceback()}", profile=files)
    assert verdict.notes == ("The reporter's frames fit toylib 1.2.0. Of 5 releases, 1 could not be read.",)


def test_with_no_version_the_frames_of_a_source_build_say_where_to_start(world):
    world.library(
        core=lambda at: "\n" * 10 * at + (FAILS if at == 23 else FAILS + WORKS),
        releases={f"1.{at}.0": at for at in range(40)},
    )
    built = traceback(line=234).replace("/opt/env/lib/python3.11/site-packages", "/home/ann/src")
    verdict = world.run(report_of(outcome=built, versions="main"), until="releases", only_range=True)
    assert [each.packages["toylib"] for each in verdict.probes[:2]] == ["1.39.0", "1.23.0"]
    assert verdict.reported == {"toylib": "1.23.0"}

    stale = world.run(report_of(outcome=built, versions="toylib==1.9.0a0"), until="releases", only_range=True)
    assert (stale.reported, "traceback-is-like" in stale.note_codes) == ({"toylib": "1.23.0"}, True)
