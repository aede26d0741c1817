import pytest

from torchbisect.suite import conduct


@pytest.fixture
def suite(world, bisect, monkeypatch):
    """`bisect suite` on the folder `app`, with pytest on the index."""
    # Each round starts pytest twice more. test_attribution.py has them all.
    monkeypatch.setattr(conduct, "ROUNDS", 1)
    world.mirror("pytest", "pluggy", "iniconfig", "packaging", "pygments")

    def run(*words, cmd="python -m pytest"):
        return bisect("suite", *world.flags(), "--project=app", f"--cmd={cmd}", *words)

    return run
