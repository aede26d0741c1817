"""What checkouts declare, as people write it, and what the index is asked for as a result."""

import json

import pytest

from support.toy import SCRIPT
from torchbisect.options import parse_options
from torchbisect.profiles import Profiles
from torchbisect.projects.declared import read_declared
from torchbisect.projects.needs import choose_needs, private_in_header
from torchbisect.projects.origins import Origins
from torchbisect.render.notes import sentence

PRIVATE = "https://private.example/simple"


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def chosen(folder, files, imported=(), **options):
    origins = Origins(parse_options(options), Profiles())
    needs = choose_needs(read_declared(written(folder, files)), folder, imported, origins)
    return [str(each) for each in (*needs.main, *needs.development)], {
        each.code: each.facts["lines"] for each in needs.notes if sentence(each)
    }


@pytest.mark.parametrize(
    "script",
    [
        'setup(install_requires="one>=2\\ntwo")',
        'setup(install_requires="""\n  one>=2  # why\n\n  # old\n  two\n""")',
        'setup(install_requires="""one>=2 two""".split())',
        'setup(install_requires="one>=2", tests_require="two")',
        'setup(install_requires=("one>=2.*",), extras_require={"test": "two"})',
        'REQ = ["one>=2"]\nREQ += ["two"]\nsetup(install_requires=REQ)',
        'REQ: list = []\nREQ.append("one>=2")\nREQ.extend(["two"])\nsetup(install_requires=REQ)',
        'A = ["one>=2"]\nsetup(install_requires=[*A] + ["two"], name=find(), version=v())',
        'X = {}\nX["tests"] = ["two"]\nX["docs"] = f()\nsetup(install_requires=["one>=2"], extras_require=X)',
        'meta = dict(install_requires=["one>=2"])\nmeta.update(tests_require=["two"])\nsetuptools.setup(**meta)',
        'def main():\n    r = ["one>=2", "two"]\n    setup(install_requires=r)\nif __name__ == "__main__":\n    main()',
        'with open("reqs/run.txt") as f:\n    R = f.read().splitlines()\nsetup(install_requires=R)',
    ],
)
def test_a_setup_script_is_read_however_it_builds_its_lists(tmp_path, script):
    assert chosen(tmp_path, {"setup.py": script, "reqs/run.txt": "one>=2\ntwo\n"}) == (["one>=2", "two"], {})


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"setup.py": 'R = ["one"]\nif win:\n    R += ["two"]\nsetup(install_requires=R)'}, "['two'] if win"),
        ({"setup.py": 'setup(install_requires=["one", pick("two")])'}, "pick('two')"),
        ({"setup.py": 'setup(install_requires=["one"], extras_require=more())'}, "more()"),
        ({"setup.py": 'print "old"', "setup.cfg": "[options]\ninstall_requires = one"}, "its build computes"),
        ({"setup.py": 'setup(install_requires=["one"], python_requires="3.6+")'}, "3.6+"),
        ({"requirements.txt": "one\n-r gone.txt\n"}, "-r gone.txt"),
        ({"requirements.txt": "one\n-e ../sibling\n"}, "../sibling"),
        ({"requirements.txt": "one\ntwo=1.0\n[notice] A new release of pip is available\n"}, "two=1.0"),
        ({"requirements.txt": f"one\n--extra-index-url {PRIVATE}\n"}, PRIVATE),
        ({"requirements.txt": "one", "requirements-gpu.txt": "two"}, "requirements-gpu.txt"),
        ({"requirements.txt": "one", "requirements-dev.txt": "-r requirements.txt\ntwo"}, "two"),
        ({"requirements.txt": "one", "environment.yml": ""}, "environment.yml"),
        ({"pyproject.toml": '[dependency-groups]\ntest = ["one", "two 2"]'}, "two 2"),
    ],
)
def test_what_cannot_be_honoured_is_listed_and_spoils_nothing_else(tmp_path, files, said):
    needs, notes = chosen(tmp_path, files)
    ((line,),) = notes.values()
    assert needs == ["one"]
    assert said in line


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": 'setup(python_requires=">=3.6.*")'},
        {"setup.cfg": "[options]\npython-requires = >=3.6.*"},
        {"setup.cfg": "[options]\rpython_requires = '>=3.6'\r"},
        {"pyproject.toml": '[tool.poetry.dependencies]\npython = ">=3.6"'},
    ],
)
def test_an_old_bound_on_python_is_read(tmp_path, files):
    assert read_declared(written(tmp_path, files)).python == ">=3.6"


def test_markers_in_keys_semicolons_and_poetrys_ranges_are_read(tmp_path):
    files = {
        "setup.py": "setup(extras_require={':python_version<\"3.8\"': ['one']})",
        "setup.cfg": "[options]\ninstall_requires = two; three>1\n",
        "pyproject.toml": '[tool.poetry.dependencies]\nfour = "^1.2"\nfive = {version = "1", optional = true}',
    }
    assert chosen(tmp_path, files) == (
        ['one; python_version < "3.8"', "two", "three>1", "four<2.0,>=1.2"],
        {},
    )


@pytest.mark.parametrize(
    "files",
    [
        {"requirements-dev.txt": "one\nPyJWT\npytest-mock\nlinter"},
        {"requirements/dev.txt": "one\nPyJWT\npytest-mock\nlinter"},
        {"pyproject.toml": '[dependency-groups]\ndev = ["one", "PyJWT", "pytest-mock", "linter"]'},
        {"pyproject.toml": '[tool.uv]\ndev-dependencies = ["one", "PyJWT", "pytest-mock", "linter"]'},
        {
            "pyproject.toml": '[tool.poetry.group.dev.dependencies]\none="*"\nPyJWT="*"\npytest-mock="*"\nlinter="*"'
        },
        {"setup.py": 'setup(extras_require={"dev": ["one", "PyJWT", "pytest-mock", "linter"]})'},
    ],
)
def test_the_development_dependencies_that_the_repro_uses_are_taken(tmp_path, files):
    found = chosen(tmp_path, files, ["one", "jwt"], cmd="pytest")
    assert found == (["one", "pyjwt", "pytest-mock"], {"needs-unused": ["linter"]})


PROJECT = '[project]\nname = "app"\ndependencies = ["toylib", "Acme_Core"]\n'
POETRY = '[tool.poetry.dependencies]\ntoylib = "*"\n'
UV_INDEX = f'[[tool.uv.index]]\nname = "own"\nurl = "{PRIVATE}"\n'
LOCKED = '[[package]]\nname = "{}"\nversion = "1.0"\nsource = {{ {} }}\n'


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{PROJECT}{UV_INDEX}explicit = true\n[tool.uv.sources]\nacme-core = {source}"
            for source in (
                '{path = "../acme"}',
                "{workspace = true}",
                '{git = "https://git.example/acme"}',
                '{index = "own"}',
                """[{index = "own", marker = "sys_platform == 'linux'"}]""",
            )
        ),
        f'{POETRY}acme-core = {{path = "../acme"}}',
        f'{POETRY}acme-core = [{{git = "https://git.example/acme", python = "<3.9"}}]',
        f'{POETRY}acme-core = {{version = "1", source = "own"}}\n'
        f'[[tool.poetry.source]]\nname = "own"\nurl = "{PRIVATE}"\npriority = "explicit"',
        f'{PROJECT}[[tool.pdm.source]]\nname = "own"\nurl = "{PRIVATE}"\ninclude_packages = ["acme-*"]',
    ],
)
def test_a_package_from_elsewhere_is_withheld_and_listed(tmp_path, text):
    assert chosen(tmp_path, {"pyproject.toml": text}) == (["toylib"], {"needs-private": ["acme-core"]})


def test_an_index_that_is_asked_first_may_hold_any_name_unless_a_lock_or_a_flag_says_more(tmp_path):
    files = {"pyproject.toml": PROJECT + UV_INDEX}
    assert chosen(tmp_path, files)[0] == []
    assert chosen(tmp_path, files, index_url=PRIVATE) == (["toylib", "acme-core"], {})
    lock = LOCKED.format("toylib", "") + LOCKED.format("acme-core", f'registry = "{PRIVATE}"')
    assert chosen(tmp_path, files | {"uv.lock": lock})[0] == ["toylib"]


def test_a_package_from_pytorchs_index_is_not_private(tmp_path):
    index = UV_INDEX.replace(PRIVATE, Profiles()["torch"].release_index + "/cpu")
    text = (
        f'[project]\ndependencies = ["torchaudio"]\n{index}[tool.uv.sources]\ntorchaudio = {{index = "own"}}'
    )
    assert chosen(tmp_path, {"pyproject.toml": text}) == (["torchaudio"], {})


def test_a_checkout_is_searched_without_asking_the_index_for_its_private_names(world, bisect):
    world.library(broken=range(13, 40))
    for name in ("helper", "checker", "acme", "acme_core"):
        world.module(name, "1.0", 0)
    project = PROJECT.replace('"toylib"', '"toylib", "helper==1.0+cpu"')
    project += (
        '[tool.uv.sources]\nacme-core = {path = "../acme"}\n[dependency-groups]\ndev = ["checker", "linter"]'
    )
    script = f"import checker, helper\n{SCRIPT}import acme, acme_core\n".replace(
        "import acme", "if not toylib:\n    import acme"
    )
    written(world.folder / "app", {"pyproject.toml": project, "check.py": script})
    flags = (
        "--project=app",
        "--good=toylib==1.1.0",
        "--bad=1.2.0",
        "--only-range",
        "--until=releases",
        "--json",
    )
    verdict = json.loads(bisect("run", "app/check.py", *flags)[1])
    assert verdict["findings"][0]["releases"] == ["1.1.0", "1.2.0"]
    assert {"needs-private", "needs-unused", "needs-local"} <= set(verdict["note_codes"])
    assert not [path for _, path, _ in world.index.requests if "acme" in path or "linter" in path]


def test_a_member_of_a_workspace_inherits_its_sources(tmp_path):
    top = "[tool.uv.workspace]\nmembers = ['*']\n[tool.uv.sources]\nacme-core = {workspace = true}"
    written(tmp_path, {".git/HEAD": "", "pyproject.toml": top})
    assert chosen(tmp_path / "app", {"pyproject.toml": PROJECT}) == (
        ["toylib"],
        {"needs-private": ["acme-core"]},
    )


def test_a_scripts_header_has_sources_too():
    header = {
        "dependencies": ["toylib", "acme", "tool @ git+https://git.example/tool"],
        "tool": {"uv": {"sources": {"acme": {"path": "../acme"}}}},
    }
    assert private_in_header(header, Origins(parse_options({}), Profiles())) == {"acme", "tool"}
