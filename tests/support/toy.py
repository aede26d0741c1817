"""A tiny package with a real history and real wheels on a real index, and the engine pointed at them.

with toy_world(tmp_path) as world:
    toy = world.library(broken=range(13, 40))  # commit 13 is the culprit; 1.1.0 works and 1.2.0 fails
    verdict = world.run(REPORT, repo=[toy.repo_flag])
"""

import sys
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib.metadata import distribution

from support.index import GeneralIndex, make_wheel, serve
from support.repos import FIRST_DAY, Repo
from torchbisect.engine import Control, investigate
from torchbisect.options import parse_options
from torchbisect.profiles import Profiles
from torchbisect.report import read_text

PYTHON = "{}.{}".format(*sys.version_info)
# The commit that each release is made from.
RELEASES = {"1.0.0": 0, "1.1.0": 10, "1.2.0": 20, "1.3.0": 30, "1.4.0": 39}
WORKS = "def halve(number):\n    return number / 2\n"
FAILS = 'def halve(number):\n    raise ValueError(f"cannot split {number} into equal parts")\n'
SCRIPT = "import toylib\n\nprint(toylib.halve(7))\n"
ERROR = "ValueError: cannot split 7 into equal parts"


def report_of(script=SCRIPT, outcome=f"```\n{ERROR}\n```", versions="toylib==1.2.0"):
    return (
        f"# Halving stopped working\n\n```python\n{textwrap.dedent(script)}```\n\n{outcome}\n\n{versions}\n"
    )


REPORT = report_of()


def day_of(commit):
    return FIRST_DAY + timedelta(days=commit)


@dataclass
class Library:
    name: str
    repo: Repo
    commits: list[str]

    @property
    def repo_flag(self):
        return f"{self.name}={self.repo.path}"


class World:
    def __init__(self, folder, index):
        self.folder, self.index = folder, index
        self.cache_dir = folder / "cache"

    def library(
        self,
        name="toylib",
        *,
        broken=(),
        core=None,
        more=lambda commit: {},
        generated=lambda commit: {},
        releases=RELEASES,
        nightlies=(),
        requires=lambda commit: (),
        wheel=lambda commit: {},
    ):
        """A commit a day. Each function takes a commit's number.

        `core` gives the text of NAME/core.py, `more` other tracked files, `generated` files that only wheels
        have, and `wheel` options for `make_wheel`. Every third commit changes only docs.
        """
        core = core or (lambda commit: FAILS if commit in broken else WORKS)

        def tree(commit):
            busy = commit - (commit % 3 == 2)
            return {
                f"{name}/__init__.py": f"from {name}.core import *\n",
                f"{name}/core.py": core(commit),
                f"{name}/counter.py": f"COUNT = {busy}\n",
                "docs/news.md": f"Change {commit}\n",
            } | more(commit)

        repo = Repo(self.folder / f"{name}.git")
        count = max([*releases.values(), *nightlies]) + 1
        gone = [dict.fromkeys(tree(commit - 1)) if commit else {} for commit in range(count)]
        commits = repo.commits(
            [(gone[each] | tree(each), f"Change {each} (#{100 + each})") for each in range(count)]
        )
        dated = {f"9.0.0.dev{day_of(commit):%Y%m%d}": commit for commit in nightlies}
        for version, commit in (releases | dated).items():
            files = {path: text for path, text in tree(commit).items() if path.startswith(f"{name}/")}
            files |= {f"{name}/version.py": f"git_version = '{commits[commit]}'\n"} | generated(commit)
            self.index.add(
                make_wheel(name, version, files, day_of(commit), requires=requires(commit), **wheel(commit))
            )
        return Library(name, repo, commits)

    def module(self, name, version, commit, text="", **options):
        """A release of a one-file package with no history, on the day of that commit."""
        self.index.add(make_wheel(name, version, {f"{name}/__init__.py": text}, day_of(commit), **options))

    def mirror(self, *names):
        """Publish pure-Python packages that are installed here, as they are."""
        for found in map(distribution, names):
            kept = [path for path in found.files if path.suffix in (".py", ".pyi") and ".." not in path.parts]
            files = {str(path): path.read_text() for path in kept}
            self.index.add(
                make_wheel(
                    found.name.lower(), found.version, files, day_of(-1), requires=found.requires or ()
                )
            )

    def flags(self, sandbox="none"):
        return [f"--index-url={self.index.url}", f"--cache-dir={self.cache_dir}", f"--sandbox={sandbox}"]

    def options(self, **more):
        return parse_options(
            {"index_url": self.index.url, "cache_dir": self.cache_dir, "sandbox": "none"} | more
        )

    def outcome(self, text=REPORT, control=None, **options):
        options = self.options(**options)
        return investigate(
            read_text(text, Profiles(options.profile)), options, control or Control(), "report.md"
        )

    def run(self, text=REPORT, **options):
        return self.outcome(text, **options).verdict

    def file(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text))
        return self.folder / name


@contextmanager
def toy_world(folder):
    folder.mkdir(exist_ok=True)
    with serve(GeneralIndex()) as index:
        yield World(folder, index)


def claims(verdict):
    """The findings, short enough to compare whole."""
    return {(each.package, each.change, *(each.releases or (None, None))) for each in verdict.findings}
