"""What a suite's cost grows with: python benchmarks/suite.py

A made-up library has three faulty commits. It is searched with 3 failing tests, with 200, and with 3 among 20,000.
Each case runs in a process of its own, with one job and no container, on a cache that holds only the wheels.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

FAULTS = {"halve": 12, "double": 15, "negate": 18}
CASES = {"warm-up": (1, 0), "3 failing": (3, 0), "200 failing": (200, 0), "3 failing of 20,000": (3, 19_997)}
IN_A_FILE = 200


def write_tests(folder: Path, failing: int, passing: int) -> None:
    """Each failing test is a function of its own, so no two look alike."""
    folder.mkdir()
    names = list(FAULTS)
    bodies = [f"assert toylib.{names[at % 3]}({at}) == {at}" for at in range(failing)]
    bodies += ["assert toylib"] * passing
    for start in range(0, len(bodies), IN_A_FILE):
        tests = (
            f"def test_case_{start + at}():\n    {body}\n"
            for at, body in enumerate(bodies[start:][:IN_A_FILE])
        )
        (folder / f"test_part_{start}.py").write_text("import toylib\n" + "".join(tests))


def measure(values: dict) -> dict:
    from torchbisect.engine import Control
    from torchbisect.options import parse_options
    from torchbisect.suite import explain_suite

    def clocks() -> tuple[float, float]:
        return time.monotonic(), sum(os.times()[:4])

    began = []
    # That line is shown once the two whole runs are over.
    control = Control(notify=lambda text: "fail only there" in text and began.extend(clocks()))
    start, suite = time.monotonic(), explain_suite(parse_options(values), control)
    wall, cpu = (now - then for now, then in zip(clocks(), began, strict=True))
    own, children = (
        resource.getrusage(each).ru_maxrss // 1024
        for each in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    return {
        "causes": [len(each.tests) for each in suite.causes],
        "whole runs, s": round(began[0] - start, 1),
        "the rest, s": round(wall, 1),
        "the rest, CPU s": round(cpu, 1),
        "peak MB": own,
        "largest child, MB": children,
    }


def main() -> None:
    from support.toy import toy_world

    def core(commit: int) -> str:
        return "".join(f"def {name}(n):\n    return n + {int(commit >= at)}\n" for name, at in FAULTS.items())

    with tempfile.TemporaryDirectory() as folder, toy_world(Path(folder)) as world:
        library = world.library(core=core, releases={"1.1.0": 10, "1.2.0": 20})
        world.mirror("pytest", "pluggy", "iniconfig", "packaging", "pygments")
        values = {
            "index_url": world.index.url,
            "cache_dir": str(world.cache_dir),
            "sandbox": "none",
            "jobs": 1,
        }
        values |= {"package": "toylib", "good": ["1.1.0"], "bad": ["1.2.0"], "repo": [library.repo_flag]}
        for number, (name, counts) in enumerate(CASES.items()):
            write_tests(project := world.folder / f"app{number}", *counts)
            for made in (
                each for kind in ("journals", "environments") for each in world.cache_dir.glob(f"*/{kind}")
            ):
                shutil.rmtree(made)
            case = json.dumps(values | {"project": str(project), "cmd": "python -m pytest"})
            printed = subprocess.check_output([sys.executable, __file__, case], text=True)
            if number:
                print(f"{name}: {printed}", end="", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(json.loads(sys.argv[1]))))
    else:
        main()
