import json
import subprocess
import sys

from support.toy import report_of


def test_try_does_not_call_output_that_nobody_quoted_a_failure(world):
    world.library()
    report = world.file(
        "r.md", report_of("import toylib\nprint(toylib.halve(8))\n", "The results are wrong.")
    )
    words = ["try", report, "--on", "toylib==1.0.0", *world.flags(), "--json"]
    done = subprocess.run([sys.executable, "-m", "torchbisect", *map(str, words)], capture_output=True)
    verdict = json.loads(done.stdout)
    assert (verdict["status"], verdict["reproduced"]) == ("inconclusive", False)
    assert [mark["result"] for mark in verdict["newest"]] == ["skip"]
