"""What `verify --fix CLONE` takes from a work tree, which also holds its owner's private files."""

import pytest

from support.repos import git
from torchbisect.core.errors import BadInput
from torchbisect.history.changes import uncommitted
from torchbisect.history.git import blob_id
from torchbisect.profiles import Profile

PRIVATE = (
    *(".env", "pkg/.env", "pkg/prod.env", "pkg/.aws/config", "pkg/server.pem", "pkg/credentials.json"),
    *("notes.txt", "local_settings.py", "scratch/customers.csv", "pkg/ignored.py", "tests/.env.local"),
)
CHANGE = ("pkg/core.py", "pkg/new.py", "pkg/table.json", "csrc/new.h", "other/__init__.py", "version.txt")


@pytest.fixture
def clone(repo, tmp_path):
    tracked = ("pkg/__init__.py", "pkg/core.py", "csrc/old.cpp", "version.txt", "tests/.env.local")
    repo.commit(dict.fromkeys(tracked, "") | {".gitignore": "ignored.py\n"})
    made = repo.clone(tmp_path / "clone")
    write(made, PRIVATE, "hunter2")
    return made


def write(clone, paths, text):
    for path in paths:
        (clone / path).parent.mkdir(exist_ok=True)
        (clone / path).write_text(text)


def test_only_what_belongs_to_the_change_reaches_the_cache(clone, opened):
    write(clone, (*CHANGE, "staged.txt"), "fix")
    git(clone, "add", "staged.txt")
    repository = opened(clone).repository
    proposal = uncommitted(repository, Profile(name="pkg"), clone)
    ((_, changes),) = repository.changes([(proposal.commit, proposal.base)])
    assert {change.path for change in changes} == {*CHANGE, "staged.txt"}
    assert repository.missing([blob_id(b"fix"), blob_id(b"hunter2")]) == {blob_id(b"hunter2")}


def test_private_files_alone_are_no_change(clone, opened):
    with pytest.raises(BadInput, match="no uncommitted work"):
        uncommitted(opened(clone).repository, Profile(name="pkg"), clone)


def test_a_file_that_looks_private_is_not_dropped_in_silence_if_the_change_names_it(clone, opened):
    write(clone, ["pkg/core.py"], 'CERTIFICATE = Path(__file__).with_name("server.pem")\n')
    repository = opened(clone).repository
    with pytest.raises(BadInput, match=r"pkg/server\.pem.*git add"):
        uncommitted(repository, Profile(name="pkg"), clone)
    git(clone, "add", "pkg/server.pem")
    assert "pkg/server.pem" in repository.files(uncommitted(repository, Profile(name="pkg"), clone).commit)
