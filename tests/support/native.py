"""Real git repositories of a package with a C++ extension and a submodule."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

FIRST_COMMIT_TIME = 1_709_251_200  # 2024-03-01, and an hour more for each commit
FIRST_VERSION, LAST_VERSION = "1.0.0", "1.1.0"

SETUP = """\
from glob import glob
from setuptools import Extension, setup

version = {}
exec(open("NAME/version.py").read(), version)
sources = sorted(glob("csrc/*.cpp"))
setup(
    name="NAME",
    version=version["__version__"],
    packages=["NAME"],
    ext_modules=[Extension("NAME._core", sources, include_dirs=["third_party/vendor"], language="c++")],
)
"""
PYPROJECT = '[build-system]\nrequires = ["setuptools", "wheel"]\nbuild-backend = "setuptools.build_meta"\n'
INIT = """\
from NAME._core import fingerprint
from NAME.ops import double
from NAME.version import __version__
"""
OPS = "from NAME import _core\n\n\ndef double(number):\n    return _core.multiply(number, {factor})\n"
MODULE = """\
#include <Python.h>
#include <string>
#include "vendor.h"

long product(long left, long right);
DECLARATIONS

static PyObject* multiply(PyObject*, PyObject* arguments) {
  long left, right;
  if (!PyArg_ParseTuple(arguments, "ll", &left, &right)) return nullptr;
  return PyLong_FromLong(product(left, right));
}

static PyObject* fingerprint(PyObject*, PyObject*) {
  return PyUnicode_FromString((std::to_string(VENDOR_REVISION) PARTS).c_str());
}

static PyMethodDef methods[] = {
    {"multiply", multiply, METH_VARARGS, nullptr}, {"fingerprint", fingerprint, METH_NOARGS, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", nullptr, -1, methods};
PyMODINIT_FUNC PyInit__core() { return PyModule_Create(&module); }
"""
PRODUCT = "long product(long left, long right) {{ return left * right{slip}; }}\n"
BALLAST = """\
#include <map>
namespace {
template <int N> struct Key { long value; bool operator<(Key other) const { return value < other.value; } };
template <int N> long ballast(long count) {
  std::map<Key<N>, long> table;
  for (long each = 0; each < count; ++each) table[{each * N % 7}] += each;
  table.erase({3});
  return table.size() + ballast<N - 1>(count);
}
template <> long ballast<0>(long) { return 0; }
}
long ballast_INDEX(long count) { return ballast<WEIGHT>(count); }
"""
REPRO = """\
import NAME

result = NAME.double(21)
print("double(21) =", result)
assert result == 42, f"double(21) gave {result}"
"""


@dataclass(frozen=True)
class Gitlink:
    commit: str


class Repository:
    """A repository on the branch `main`, written to without a checkout for each commit."""

    def __init__(self, path):
        self.path = Path(path)
        self.git_dir = self.path / ".git"
        self.commits = []
        self.path.mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments, stdin=None):
        command = ["git", "-C", self.path, *arguments]
        return (
            subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout.decode().strip()
        )

    def commit(self, changes, subject="Change things"):
        """`changes` maps each path to its text, to a `Gitlink`, or to None to delete it."""
        return self.commit_all([(subject, changes)])[-1]

    def commit_all(self, history):
        def data(text):
            return f"data {len(text.encode())}\n{text}\n"

        stream = ""
        for number, (subject, changes) in enumerate(history, len(self.commits)):
            stream += "commit refs/heads/main\n"
            stream += f"committer Tests <tests@example.com> {FIRST_COMMIT_TIME + 3600 * number} +0000\n"
            stream += data(subject)
            if number and number == len(self.commits):
                stream += f"from {self.commits[-1]}\n"
            for path, content in changes.items():
                if content is None:
                    stream += f"D {path}\n"
                elif isinstance(content, Gitlink):
                    stream += f"M 160000 {content.commit} {path}\n"
                else:
                    stream += f"M 100644 inline {path}\n{data(content)}"
        self.git("fast-import", "--quiet", stdin=stream.encode())
        self.commits = self.git("rev-list", "--reverse", "main").split()
        return self.commits


def gitmodules(urls):
    return "".join(f'[submodule "{path}"]\n\tpath = {path}\n\turl = {url}\n' for path, url in urls.items())


@dataclass(frozen=True)
class NativePackage:
    name: str
    repository: Repository
    commits: list[str]
    """Oldest first. The first is tagged v1.0.0 and the last v1.1.0, and they build as those versions."""
    culprit: str
    repro: str
    """Passes before the culprit, and raises AssertionError from it on."""
    fingerprints: dict[str, str]
    """What `fingerprint()` returns at each commit. Any stale object file changes it."""

    @property
    def path(self):
        return self.repository.path

    @property
    def git_dir(self):
        return self.repository.git_dir


def make_native_package(
    folder, *, name="nativepkg", commits=8, sources=2, weight=0, culprit=None, kind="native", header_every=5
):
    """Make `folder/NAME` and its submodule `folder/NAME-vendor`.

    Commits change, in turn, a C++ file, a Python file and the docs. Every `header_every`th changes a header
    that all `sources` include, and the last but one moves the submodule. The one at index `culprit` brings
    the bug, in C++ or, with `kind="python"`, in Python. `weight` is how many heavy templates each source
    instantiates, which sets the time that it takes to compile.
    """
    culprit = commits // 2 if culprit is None else culprit
    if not 0 < culprit < commits or kind not in ("native", "python"):
        raise ValueError("the culprit is a native or python commit after the first")
    vendor = Repository(Path(folder) / f"{name}-vendor")
    pins = vendor.commit_all([("Revise", {"vendor.h": f"#define VENDOR_REVISION {n}\n"}) for n in (0, 1)])
    revisions, header, pin = [0] * sources, 0, 0

    def named(text):
        return text.replace("NAME", name)

    def part(index):
        ballast = BALLAST.replace("INDEX", str(index)).replace("WEIGHT", str(weight)) if weight else ""
        value = f"long part_{index}() {{ return HEADER_REVISION * 10000 + {revisions[index]}; }}\n"
        return {f"csrc/part_{index}.cpp": f'#include "common.h"\n{ballast}{value}'}

    def fingerprint():
        return " ".join(map(str, [pin, *(header * 10000 + revision for revision in revisions)]))

    module = MODULE.replace("DECLARATIONS", "\n".join(f"long part_{n}();" for n in range(sources)))
    module = module.replace("PARTS", "".join(f' + " " + std::to_string(part_{n}())' for n in range(sources)))
    first = {
        ".gitignore": "build/\ndist/\n*.egg-info/\n__pycache__/\n",
        ".gitmodules": gitmodules({"third_party/vendor": vendor.path}),
        "third_party/vendor": Gitlink(pins[0]),
        "pyproject.toml": PYPROJECT,
        "setup.py": named(SETUP),
        f"{name}/__init__.py": named(INIT),
        f"{name}/ops.py": named(OPS).format(factor=2),
        f"{name}/version.py": f'__version__ = "{FIRST_VERSION}"\n',
        "csrc/common.h": "#define HEADER_REVISION 0\n",
        "csrc/module.cpp": module,
        "csrc/product.cpp": PRODUCT.format(slip=""),
    }
    for index in range(sources):
        first |= part(index)
    history, fingerprints = [("Start the package", first)], [fingerprint()]
    for number in range(1, commits):
        if number == culprit and kind == "native":
            subject, changes = "Tune the arithmetic", {"csrc/product.cpp": PRODUCT.format(slip=" + 1")}
        elif number == culprit:
            subject, changes = "Tune the arithmetic", {f"{name}/ops.py": named(OPS).format(factor=3)}
        elif header_every and number % header_every == 0:
            header = number
            subject, changes = "Revise the header", {"csrc/common.h": f"#define HEADER_REVISION {number}\n"}
        elif number == commits - 2:
            pin = 1
            subject, changes = "Move the submodule", {"third_party/vendor": Gitlink(pins[1])}
        elif number % 3 == 1:
            revisions[number // 3 % sources] = number
            subject, changes = "Revise a part", part(number // 3 % sources)
        elif number % 3 == 2:
            subject, changes = "Revise a helper", {f"{name}/helper_{number % 7}.py": f"REVISION = {number}\n"}
        else:
            subject, changes = "Revise the notes", {"docs/notes.md": f"Revision {number}\n"}
        if number in (1, commits - 1):
            version = LAST_VERSION if number == commits - 1 else f"{LAST_VERSION}a0"
            changes[f"{name}/version.py"] = f'__version__ = "{version}"\n'
        history.append((f"{subject} (#{number})", changes))
        fingerprints.append(fingerprint())

    repository = Repository(Path(folder) / name)
    hashes = repository.commit_all(history)
    repository.git("tag", f"v{FIRST_VERSION}", hashes[0])
    repository.git("tag", f"v{LAST_VERSION}", hashes[-1])
    repository.git("reset", "--quiet", "--hard")
    by_commit = dict(zip(hashes, fingerprints, strict=True))
    return NativePackage(name, repository, hashes, hashes[culprit], named(REPRO), by_commit)
