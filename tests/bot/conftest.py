import itertools
import threading
from dataclasses import dataclass

import pytest

from support.actions import read_outputs
from support.github import GitHub
from support.toy import toy_world
from torchbisect_bot import hub
from torchbisect_bot.main import run


@dataclass
class Done:
    code: int
    outputs: dict
    summary: str
    log: str


class Runner:
    """Runs jobs on the real engine, against a toy library whose commit 13 is the culprit."""

    def __init__(self, github, world, library, folder, capsys):
        self.github, self.world, self.library = github, world, library
        self._folders = (folder / f"job{number}" for number in itertools.count())
        self._capsys = capsys
        self.configure()

    def configure(self, text=""):
        self.github.files[".github/bisect.yml"] = f"packages: [toylib, torch]\n{text}"

    def inputs(self, **more):
        usual = {
            "sandbox": "none",
            "index_url": self.world.index.url,
            "cache_dir": self.world.cache_dir,
            "repos": self.library.repo_flag,
        }
        return {name: str(value) for name, value in (usual | more).items()}

    def environment(self, event, **inputs):
        given = {f"BISECT_BOT_{name.upper()}": value for name, value in self.inputs(**inputs).items()}
        self.folder = next(self._folders)
        return self.github.environment(event, self.folder) | given

    def __call__(self, event, **inputs):
        environment = self.environment(event, **inputs)
        code = run(environment, threading.Event())
        output, summary = self.folder / "output", self.folder / "summary"
        return Done(
            code,
            read_outputs(output) if output.exists() else {},
            summary.read_text() if summary.exists() else "",
            self._capsys.readouterr().err,
        )


@pytest.fixture(scope="session")
def toy_library(tmp_path_factory):
    """One cache for all tests, so that each probe of the usual report runs once."""
    with toy_world(tmp_path_factory.mktemp("world")) as world:
        yield world, world.library(broken=range(13, 40), nightlies=(39,))


@pytest.fixture
def github(request):
    with GitHub(**getattr(request, "param", {})) as server:
        server.roles["maintainer"] = "triage"
        yield server


@pytest.fixture
def waits(monkeypatch):
    """The pauses between retries, recorded and not slept."""
    recorded = []
    monkeypatch.setattr(hub.Hub, "_pause", lambda _, seconds: recorded.append(seconds))
    return recorded


@pytest.fixture
def job(github, toy_library, tmp_path, capsys, waits):
    return Runner(github, *toy_library, tmp_path, capsys)
