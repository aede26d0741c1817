import json

import pytest

from support.repos import git
from torchbisect.profiles import Profiles
from torchbisect.projects.declared import read_declared
from torchbisect.projects.launchers import Launch, read_launch
from torchbisect.projects.needs import choose_needs
from torchbisect.projects.origins import Origins

POINTS = {"console_scripts": {"tool": "app.cli:main"}, "pytest11": {"app": "app.plugin"}}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "pyproject.toml",
            '[project.scripts]\ntool = "app.cli:main"\n[project.entry-points.pytest11]\napp = "app.plugin"\n'
            '[tool.setuptools.packages.find]\nwhere = ["lib"]\n',
        ),
        (
            "pyproject.toml",
            '[tool.poetry]\npackages = [{include = "app", from = "lib"}]\n[tool.poetry.scripts]\ntool = "app.cli:main"\n'
            '[tool.poetry.plugins.pytest11]\napp = "app.plugin"\n',
        ),
        (
            "setup.cfg",
            "[options]\npackage_dir =\n  =lib\n"
            "[options.entry_points]\nconsole_scripts =\n  tool = app.cli:main\npytest11 =\n  app = app.plugin\n",
        ),
        (
            "setup.py",
            "setup(package_dir={'': 'lib'}, ext_modules=[],\n"
            "  entry_points={'console_scripts': ['tool=app.cli:main'], 'pytest11': 'app = app.plugin'})\n",
        ),
    ],
)
def test_entry_points_and_folders_are_read_from_each_kind_of_file(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    declared = read_declared(tmp_path)
    assert (declared.entry_points, declared.folders, declared.has_extensions) == (POINTS, ["lib"], False)


def test_only_the_launchers_own_options_count():
    line = "A=1 uv run -p 3.11 --group=ci --all-extras --with 'a>1,<3,b[x,y]' pytest --group other"
    assert read_launch(line) == Launch(["*"], ["ci"], ["a>1,<3", "b[x,y]"], [])


@pytest.mark.parametrize("launcher", ["uv run --frozen --group ci", "poetry run"])
def test_a_launcher_finds_the_projects_program_its_plugin_and_its_group(world, bisect, launcher):
    world.library()
    for version in ("1.4", "2.0"):
        world.module("helper", version, 0, f"VERSION = {version}\n")
    world.file(
        "app/pyproject.toml",
        '[project]\nname = "app"\nversion = "1"\n[project.scripts]\ntool = "app:main"\n'
        '[project.entry-points."app.plugins"]\nown = "app:NAME"\n[tool.hatch.build.targets.wheel]\npackages = ["lib/app"]\n'
        + (
            '[dependency-groups]\nci = ["helper<2"]\n'
            if "uv" in launcher
            else '[tool.poetry.dependencies]\nhelper = "^1.2"\n'
        ),
    )
    world.file(
        "app/lib/app/__init__.py",
        """\
        import sys, helper, importlib.metadata as metadata
        NAME = "plugin"
        def main():
            print(helper.VERSION, [each.load() for each in metadata.entry_points(group="app.plugins")], sys.argv[1:])
        """,
    )
    _, out, err = bisect("try", "--project=app", f"--cmd={launcher} tool --group 'a b'", "--on=toylib==1.1.0")
    assert out.startswith("1.4 ['plugin'] ['--group', 'a b']\n"), out + err


BACKEND = """\
import os, subprocess, zipfile, toylib
def build_wheel(folder):
    subprocess.check_call(["gcc", "-shared", "-fPIC", "-I", toylib.__path__[0], "size.c", "-o", "size.so"])
    with zipfile.ZipFile(os.path.join(folder, "app-1-py3-none-any.whl"), "w") as wheel:
        wheel.write("size.so", "app/size.so")
"""


@pytest.mark.parametrize("sandbox", ["none", pytest.param("docker", marks=pytest.mark.engine)])
def test_an_extension_is_built_once_against_each_version(world, bisect, sandbox):
    world.library(more=lambda commit: {"toylib/toy.h": f"#define SIZE {commit}\n" * (commit < 30)})
    world.file(
        "app/pyproject.toml",
        '[build-system]\nrequires = ["toylib"]\nbuild-backend = "own"\nbackend-path = ["."]\n'
        '[tool.poetry]\nbuild = "own.py"\n',
    )
    world.file("app/own.py", BACKEND)
    world.file("app/size.c", '#include "toy.h"\nint size(void) { return SIZE; }\n')
    world.file(
        "app/src/app/__init__.py", "import ctypes\nprint(ctypes.CDLL(__path__[0] + '/size.so').size())\n"
    )

    def on(version, *more):
        flags = ("--project=app", "--cmd=python -c 'import app'", f"--on=toylib=={version}", *more)
        _, out, err = bisect("try", *flags, sandbox=sandbox)
        return out.partition("\n")[0], "Building the project's" in err, out + err

    assert on("1.1.0")[:2] == ("10", True)
    if sandbox == "none":
        assert [on("1.2.0")[:2], on("1.1.0", "--fresh")[:2]] == [("20", True), ("10", False)]
        assert "extensions failed to build for toylib 1.3.0: size.c:2" in on("1.3.0")[2]


def test_a_workaround_in_the_checkout_is_verified(world, bisect):
    world.library(broken=range(13, 40))
    app = world.file("app/check.py", "import sizes\nassert sizes.half(7) == 3.5\n").parent
    world.file("app/sizes.py", "from toylib import halve as half\n")
    git(app, "init", "-q")
    git(app, "config", "user.name", "test")
    git(app, "config", "user.email", "test@example.invalid")
    git(app, "add", ".")
    git(app, "commit", "-qm", "Begin")

    def fixes():
        flags = ("--project=app", "--cmd=python check.py", "--bad=toylib==1.2.0", "--fix=./app", "--json")
        _, out, err = bisect("verify", *flags)
        return json.loads(out)["fixes"] if out else err

    assert "Nothing has changed" in fixes()
    world.file("app/sizes.py", "from toylib import halve as half  # It still calls the package.\n")
    assert fixes() is False
    world.file("app/requirements.txt", "toylib<1.2\n")
    assert fixes() is True
    (app / "requirements.txt").unlink()
    # A new file that hides the old one is the whole change, and the side without it must not have it.
    world.file("app/sizes/__init__.py", "import toylib\ndef half(n):\n    return n / 2\n")
    git(app, "add", ".")
    git(app, "commit", "-qm", "Work around it")
    assert fixes() is True


def test_an_import_of_torch_takes_no_development_package_that_is_only_named_after_it(world):
    world.file("requirements-dev.txt", "pytorch-fid\npytest-mock\nnumpy\nacme-core\n")
    origins = Origins(world.options(cmd="pytest"), Profiles(()))
    needs = choose_needs(read_declared(world.folder), world.folder, ["torch", "numpy", "acme"], origins)
    assert [each.name for each in needs.development] == ["pytest-mock", "numpy", "acme-core"]


def test_a_development_package_that_cannot_be_installed_is_left_out_and_named(world, bisect):
    world.library()
    world.module("helper", "1.0", 0)
    world.module("plots", "1.0", 0, requires=["nowhere"])
    world.file("app/requirements-dev.txt", "helper\nplots\n")
    world.file("app/check.py", "import helper, toylib\nprint('ran')\ndef show():\n    import plots\n")
    out = bisect("try", "--project=app", "--cmd=python check.py", "--on=toylib==1.1.0")[1]
    assert out.startswith("ran\n") and "cannot be installed from wheels, and were left out: plots." in out
