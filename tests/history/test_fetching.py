"""Fetches from a server that limits anonymous clients, fails now and then, and has many refs."""

import base64
import os
import shutil

import pytest

from support.repos import Repo, git, serve
from torchbisect.builder.grafts.sources import Sources
from torchbisect.builder.grafts.suspects import reach, suspects
from torchbisect.builder.grafts.symbols import EnteredFunctions, NativeFunction
from torchbisect.builder.submodules import Submodules
from torchbisect.core.errors import BadInput, Fault, Unavailable
from torchbisect.core.github_token import github_server
from torchbisect.history.changes import proposal_of
from torchbisect.history.git import Git
from torchbisect.profiles.graft import GraftProfile

TOKEN = "ghs_only0for0this0test"
ENCODED = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
THROTTLED = "GitHub is temporarily limiting some unauthenticated downloads"


@pytest.fixture
def commits(repo):
    return repo.commits([({"pkg/__init__.py": f"step = {step}\n"}, "Step") for step in range(3)])


@pytest.fixture
def server(repo, commits, monkeypatch):
    """The GitHub that the job's token is for."""
    with serve(repo) as served:
        monkeypatch.setenv("GITHUB_SERVER_URL", served.origin)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        yield served


def throttle(authorization, body):
    return THROTTLED if b"command=fetch" in body and not authorization else None


def read(history, commit):
    return history.reader(commit)("pkg/__init__.py")


def test_every_fetch_has_the_token_and_no_file_or_command_line_does(
    server, commits, opened, tmp_path, monkeypatch
):
    wrapper = tmp_path / "bin/git"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/commands\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")
    server.refusal = throttle
    history = opened(server.url)
    assert read(history, commits[0]) == b"step = 0\n"
    # A build lets git fetch what its checkout lacks, and then fetches the submodules.
    (tmp_path / "tree").mkdir()
    building = Git(history.git_dir, personal=True)
    building.working_in(tmp_path / "tree", tmp_path / "index").text("read-tree", "--reset", "-u", commits[1])
    Submodules(tmp_path / "submodules", building, True).holding(server.url, commits[2], None)
    assert (server.packs, set(server.authorizations)) == (4, {f"Basic {ENCODED}"})
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"read-tree --reset" in written
    assert TOKEN.encode() not in written and ENCODED.encode() not in written


@pytest.mark.parametrize("way", ["named", "redirected", "mirrored"])
def test_another_host_never_gets_the_token(repo, server, commits, opened, monkeypatch, way):
    with serve(repo) as other:
        if way == "redirected":
            server.refusal = lambda *_: other.origin
        if way == "mirrored":
            monkeypatch.setenv("GIT_CONFIG_PARAMETERS", f"'url.{other.origin}.insteadOf={server.origin}'")
        assert read(opened(other.url if way == "named" else server.url), commits[0]) == b"step = 0\n"
    assert set(other.authorizations) == {None}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "https://github.com/"),
        ({"GITHUB_API_URL": "https://api.acme.ghe.com"}, "https://acme.ghe.com/"),
        ({"GITHUB_API_URL": "https://api.acme.test/api/v3"}, "https://api.acme.test/"),
        ({"GITHUB_SERVER_URL": "https://Code.acme.test"}, "https://code.acme.test/"),
    ],
)
def test_which_server_the_token_is_for(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", variables)
    found = github_server()
    monkeypatch.undo()
    assert found == expected


def test_a_refused_token_leaves_the_users_own_credentials_to_work_and_in_place(
    server, commits, opened, tmp_path, monkeypatch
):
    stored = server.origin.replace("//", "//me:mine@") + "\n"
    (tmp_path / "credentials").write_text(stored)
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", "credential.helper")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", f"store --file={tmp_path}/credentials")
    own = f"Basic {base64.b64encode(b'me:mine').decode()}"
    server.refusal = lambda authorization, _: None if authorization == own else 401
    assert read(opened(server.url), commits[0]) == b"step = 0\n"
    assert (tmp_path / "credentials").read_text().replace("%3a", ":") == stored


@pytest.mark.parametrize("is_cloned", [False, True])
def test_a_password_in_the_address_is_used_and_not_stored(server, commits, opened, tmp_path, is_cloned):
    own = f"Basic {base64.b64encode(b'me:hunter2').decode()}"
    server.refusal = lambda authorization, _: None if authorization == own else 401
    where = server.url.replace("//", "//me:hunter2@")
    if is_cloned:
        git(tmp_path, "clone", "--bare", "--filter=blob:none", where, where := tmp_path / "clone")
    history = opened(where, upstream=True)
    assert read(history, commits[0]) == b"step = 0\n"
    building = Git(history.git_dir, personal=True)
    assert building.text("cat-file", "blob", f"{commits[1]}:pkg/__init__.py") == "step = 1"
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.glob("cache/**/*") if path.is_file())


@pytest.mark.parametrize("refusal", [429, 502, THROTTLED])
def test_a_passing_refusal_is_waited_out(server, commits, opened, pauses, refusal):
    history, refusals = opened(server.url), [refusal] * 2
    server.refusal = lambda _, body: refusals.pop() if refusals and b"command=fetch" in body else None
    assert read(history, commits[0]) == b"step = 0\n"
    assert len(pauses) == 2 and pauses[0] < pauses[1]


def test_a_lasting_refusal_keeps_its_reason_and_is_waited_for_once(
    server, commits, opened, pauses, monkeypatch
):
    monkeypatch.delenv("GITHUB_TOKEN")
    history = opened(server.url)
    server.refusal = throttle
    for commit in commits:
        with pytest.raises(Fault, match=f"{THROTTLED}.*GITHUB_TOKEN"):
            read(history, commit)
    assert len(pauses) == 3
    with pytest.raises(Fault, match=THROTTLED):
        proposal_of(history.repository, history.tip, "f" * 40, ["origin"])


def test_an_anonymous_client_that_is_asked_for_its_name_is_told_of_the_token(server, opened, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    server.refusal = lambda *_: 401
    with pytest.raises(Unavailable, match="GITHUB_TOKEN"):
        opened(server.url)


def test_a_repository_that_is_not_there_is_not_waited_for(server, opened, pauses):
    server.refusal = lambda *_: 404
    with pytest.raises(Unavailable, match="not found"):
        opened(server.url)
    assert pauses == []


def test_a_pull_request_is_asked_for_alone(repo, server, commits, opened):
    head = repo.commit({"pkg/fix.py": ""}, branch="fork", start=commits[2])
    git(repo.path, "update-ref", "refs/pull/7/head", head)
    git(repo.path, "update-ref", "refs/pull/70/head", commits[0])
    git(repo.path, "branch", "-D", "fork")
    history = opened(server.url, branches=("absent",))
    assert history.tip == commits[2]
    assert proposal_of(history.repository, history.tip, "#7", ["origin"]).head == head
    assert b"refs/pull/70/" not in server.sent
    with pytest.raises(BadInput, match="Pull request 8 cannot be had"):
        proposal_of(history.repository, history.tip, "#8", ["origin"])
    server.down = True
    with pytest.raises(Fault, match=r"Pull request 7 .* 503"):
        proposal_of(history.repository, history.tip, "#7", ["origin"])


def test_ranking_grafts_takes_a_few_fetches_however_many_sources_ran(opened, tmp_path):
    repo, names = Repo(tmp_path / "native.git"), [f"op{number}" for number in range(12)]

    def files(name, value):
        return {
            f"src/{name}.cpp": f'#include "{name}.h"\nlong {name}() {{\n  return {value};\n}}\n',
            f"src/{name}.h": f'#include "{name}_impl.h"\n',
            f"src/{name}_impl.h": f"long {name}_impl();\n",
        }

    first = repo.commit({"pkg/__init__.py": ""} | {k: v for name in names for k, v in files(name, 0).items()})
    changes = repo.commits([(files(name, 1), name) for name in names])
    profile = GraftProfile(module="pkg/_core.so", sources=("src/*.cpp",))
    with serve(repo) as server:
        history = opened(server.url)
        sides = [Sources(history.repository, profile, commit) for commit in (first, changes[-1])]
        reached = {}
        # Each wheel runs sources that the other does not.
        for sources, ran in zip(sides, (names[:8], names[4:]), strict=True):
            functions = [NativeFunction(frozenset([name]), frozenset([f"{name}.cpp"]), False) for name in ran]
            reached |= reach(EnteredFunctions(functions, frozenset()), sources, profile, ())
        found = suspects(history.between(first, changes[-1]), reached, sides, history.repository)
    assert [each.entry.hash for each in found] == changes
    # The clone, each wheel's sources and headers, and the versions in between.
    assert server.packs <= 5
