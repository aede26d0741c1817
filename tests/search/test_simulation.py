"""The benchmark's own simulation, with fewer trials."""

import importlib.util
import random
from pathlib import Path
from statistics import mean

import pytest

from torchbisect.search import Boundary, NoBoundary

spec = importlib.util.spec_from_file_location(
    "simulation", Path(__file__).parents[2] / "benchmarks" / "simulation.py"
)
simulation = importlib.util.module_from_spec(spec)
spec.loader.exec_module(simulation)


@pytest.mark.parametrize(
    ("name", "scale"),
    [("innocent", 0.02), ("calibration", 0.15), ("builds", 0.05), ("workers", 0.1)],
)
def test_targets_are_met(name, scale):
    (table,) = simulation.simulate([name], seed=0, scale=scale)
    assert table.rows
    assert not table.missed, str(table)


def test_flaky_targets_are_met_over_all_scenarios():
    # So few trials cannot hold each row to 1% and 95%, but they can hold all rows together.
    table = simulation.flaky(random.Random(0), 0.04)
    rows = [dict(zip(table.head, row, strict=False)) for row in table.rows]
    assert sum(int(row["wrong"]) for row in rows) <= 0.01 * sum(int(row["trials"]) for row in rows)
    assert mean(float(row["narrowest"].rstrip("%")) for row in rows) >= 95
    plain = {
        row["bad fails"]: row for row in rows if (row["good fails"], row["untestable"]) == ("0.0", "none")
    }
    assert float(plain["1.0"]["mean runs"]) <= 11 + 12
    assert int(plain["0.5"]["median runs"]) <= 100
    assert int(plain["0.2"]["median runs"]) <= 250


def test_ten_times_the_commits_cost_about_three_more_points():
    points = [float(row[1]) for row in simulation.scaling(random.Random(0), 0.1).rows]
    assert points == pytest.approx([9.7, 13, 16.3], abs=0.5)


@pytest.mark.parametrize(
    "answer", [Boundary(0, 1, 1.0), NoBoundary("both-good"), NoBoundary("noisy"), Boundary(0, 1999, 1.0)]
)
def test_a_search_that_is_wrong_or_vague_fails_the_command(answer, monkeypatch, capsys):
    monkeypatch.setattr(simulation, "advise", lambda *_: answer)
    monkeypatch.setattr("sys.argv", ["simulation.py", "flaky", "--scale", "0.01"])
    assert simulation.main() == 1
    assert "MISSED" in capsys.readouterr().out
