from contextlib import ExitStack

import pytest

from support.repos import Repo
from torchbisect.cache.cache import Cache
from torchbisect.history import git, open_history
from torchbisect.profiles import Profile


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses between attempts to fetch, recorded and not slept."""
    recorded = []
    monkeypatch.setattr(git.Git, "_pause", lambda _, seconds: recorded.append(seconds))
    return recorded


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "origin.git")


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site-packages"


@pytest.fixture
def opened(tmp_path, repo):
    """Opens `repo` as it now stands, or another place, with these profile keys."""
    with ExitStack() as stack:

        def open_(where=repo.path, *, upstream=False, name="pkg", **keys):
            profile, cache = Profile(name=name, **keys), Cache(tmp_path / "cache")
            return stack.enter_context(open_history(profile, where and str(where), cache, upstream=upstream))

        yield open_
