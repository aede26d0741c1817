import pytest


@pytest.fixture
def suite(world, bisect):
    """`bisect suite` on the folder `app`, with pytest on the index."""
    world.mirror("pytest", "pluggy", "iniconfig", "packaging", "pygments")

    def run(*words, cmd="python -m pytest", sandbox="none"):
        return bisect("suite", *world.flags(sandbox), "--project=app", f"--cmd={cmd}", *words)

    return run
