import json
import re
import runpy
import shlex
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt

from support.toy import FAILS, WORKS, claims, report_of
from torchbisect import cli
from torchbisect.cli.flags import given
from torchbisect.judge.checks import CHECKS
from torchbisect.options import Options, parse_options
from torchbisect.profiles import Profiles
from torchbisect.spec import read_spec
from torchbisect.verdict import Verdict
from torchbisect_bot.commands import VERBS
from torchbisect_bot.config import Config, parse_config

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "images/README.md"]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(text(page))


def blocks(page, language):
    return [
        each.content
        for each in tokens(page)
        if each.type in ("fence", "code_block") and each.info == language
    ]


def anchors(page):
    found = tokens(page)
    titles = (found[at + 1].content for at, each in enumerate(found) if each.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def commands():
    """The words after `bisect` in each command that the manual shows."""
    code = "\n".join(block for page in PAGES for language in ("", "sh") for block in blocks(page, language))
    return [
        shlex.split(line, comments=True) for line in re.findall(r"(?:^|bin/)bisect (.*)", code, re.MULTILINE)
    ]


def test_the_reference_is_in_step_with_the_code():
    page = runpy.run_path(str(ROOT / "docs/reference.py"))["page"]()
    assert text("docs/reference.md") == page, "Run `python docs/reference.py`."


def test_every_link_leads_somewhere():
    links = [
        (page, child.attrs["href"])
        for page in PAGES
        for token in tokens(page)
        for child in token.children or ()
        if child.type == "link_open" and "://" not in child.attrs["href"]
    ]
    assert links
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {link}"
    linked = {ROOT / link for page, link in links if page == ROOT / "README.md"}
    assert set(ROOT.glob("docs/*.md")) <= linked


def test_the_pages_that_the_code_names_exist():
    folders = ("bisect", "bot", "examples", "images", "action", ".github", ".ci")
    files = [
        path
        for folder in folders
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".yml", ".md")
    ]
    named = {
        (str(path.relative_to(ROOT)), page)
        for path in (*files, ROOT / "action.yml")
        for page in re.findall(r"\bdocs/[\w-]+\.md", text(path))
    }
    assert named and {each for each in named if not (ROOT / each[1]).exists()} == set()


def test_ci_runs_the_readmes_test_command():
    (line,) = (each for each in blocks("README.md", "sh") if "pytest" in each)
    assert line.rpartition("&&")[2].strip() in text(".ci/run").replace(' "$@"', "").splitlines()


def test_the_examples_of_files_are_valid(tmp_path):
    (defaults,) = blocks("docs/reference.md", "yaml")
    assert parse_config(defaults.encode()).model_dump(exclude_unset=True) == Config().model_dump()

    (profile,) = blocks("docs/guide.md", "yaml")
    (tmp_path / "profile.yaml").write_text(profile)
    assert Profiles([tmp_path / "profile.yaml"])["mylib"].companion == "torch"

    (spec,) = blocks("docs/reports.md", "python")
    line = re.search(r"# check = (.*)", spec)[1]
    checks = re.findall(r"`(\{ .*? \})`", text("docs/reports.md"))
    assert {type(read_spec(spec.replace(line, each)).check) for each in checks} == set(CHECKS.values())


def test_the_bots_page_has_every_command_and_workflow():
    page = text("docs/bot.md")
    assert set(re.findall(r"^\| `/bisect (\w+)", page, re.MULTILINE)) == set(VERBS) - {"run"}
    workflows = {path.stem for path in ROOT.glob("examples/workflows/*.yml")}
    assert set(re.findall(r"^\| `([\w-]+)` \|", page, re.MULTILINE)) == workflows - {"bisect"}


def test_every_command_is_shown_and_takes_the_flags_and_values_that_are_shown():
    shown = commands()
    assert {words[0] for words in shown} == set(cli.bisect.commands)
    for name, *words in shown:
        words = words[: words.index(">")] if ">" in words else words
        try:
            values = cli.bisect.commands[name].make_context(name, words).params
        except click.UsageError as error:
            pytest.fail(f"bisect {name} {shlex.join(words)}: {error}")
        parse_options({key: value for key, value in given(values).items() if key in Options.model_fields})


@pytest.fixture
def shown(bisect, world, monkeypatch):
    """Runs a command as the manual has it, in a home folder of the toy world's."""
    monkeypatch.setenv("BISECT_CACHE_DIR", str(world.cache_dir))

    def run(line, *more):
        words = shlex.split(line)[1:]
        assert words in commands(), f"The manual no longer shows `{line}`."
        words, saved = (words[:-2], words[-1]) if ">" in words else (words, None)
        code, out, err = bisect(*(each.replace("$HOME", str(world.folder)) for each in words), *more)
        assert code == 0, out + err
        if saved:
            world.file(saved, out)
        return out

    return run


def test_the_commands_do_what_the_manual_says(shown, world):
    """A toy package stands in for torch, with the versions that the manual names."""
    losses = "def loss():\n    return float({!r})\n"
    toy = world.library(
        "mylib",
        releases={"1.0.0": 0, "1.12.0": 3, "2.1.0": 4, "2.3.0": 6, "2.4.1": 9},
        core=lambda commit: (
            (FAILS if 1 <= commit < 7 else WORKS) + losses.format("nan" if commit == 4 else 1)
        ),
    )
    (world.folder / "src").mkdir()
    (world.folder / "src/mylib").symlink_to(toy.repo.path)
    script = "import mylib\n\nunused = 1\nprint(mylib.halve(7))\n"
    for name in ("report.md", "reports/one.md"):
        world.file(name, report_of(script, versions="mylib 2.3.0 fails."))
    for name in ("crash.py", "repro.py"):
        world.file(name, script)
    world.file("loss.py", "import mylib\n\nprint('loss:', mylib.loss())\n")

    def verdict(line):
        return Verdict.model_validate_json(shown(line, "--json"))

    both = {("mylib", "regression", "1.0.0", "1.12.0"), ("mylib", "fixed", "2.3.0", "2.4.1")}
    assert claims(verdict("bisect run report.md")) == both
    assert "ValueError" in shown("bisect extract report.md")
    shown("bisect extract report.md --spec > spec.py")
    assert claims(verdict("bisect run spec.py")) == both
    assert claims(verdict("bisect run crash.py --bad 1.12.0")) == both
    assert claims(verdict("bisect run loss.py --bad 2.1.0 --match 'loss: nan'")) == {
        ("mylib", "regression", "1.12.0", "2.1.0"),
        ("mylib", "fixed", "2.1.0", "2.3.0"),
    }
    found = verdict("bisect run repro.py --package mylib --bad 2.3.0 --repo mylib=$HOME/src/mylib")
    assert {each.commit for each in found.findings} == {toy.commits[1], toy.commits[7]}
    small = shown("bisect shrink report.md --good 2.4.1 > small.py")
    assert "halve" in small and "unused" not in small
    assert json.loads(shown("bisect sweep reports/", "--json"))["state"] == "fixed"

    wheels = list(world.cache_dir.rglob("core.py"))
    shown("bisect cache --clear")
    assert wheels and not any(each.exists() for each in wheels)
