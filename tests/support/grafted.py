"""A C++ library in two wheels, laid out as torch's are, with a history in which each function has its own bug."""

import subprocess
import sysconfig
from dataclasses import dataclass

from support.index import make_wheel
from support.repos import Repo
from support.toy import World

PROFILE = r"""
name: calc
graft:
  module: calc/_core*.so
  libraries: [calc/lib/libcalc.so]
  sources: [src/*.cpp]
  include: {include: calc/include, src: null, .: null}
  flags: [-O1]
  prelude: using whole = long;
  reported: [{file: calc/lib/libcalc.so, pattern: '-DBASE=\d+'}]
  variant_sources: [src/kernels/*]
  variants: {.PLAIN.cpp: -DVARIANT=plain, .WIDE.cpp: -DVARIANT=wide}
"""
NAMES = (
    "scale",
    "pad",
    "limit",
    "tuned",
    "sealed",
    "shift",
    "flicker",
    "pair",
    "fold",
    "merged",
    "guarded",
    "moved",
    "listed",
    "masked",
    "muted",
)
API = '#pragma once\n#define API __attribute__((visibility("default")))\n'
MODULE = (
    "#include <Python.h>\n"
    + "".join(f"long {name}(long);\n" for name in NAMES)
    + "template <long (*function)(long)> static PyObject* call(PyObject*, PyObject* number) {\n"
    "  return PyLong_FromLong(function(PyLong_AsLong(number)));\n}\n"
    + "static PyMethodDef methods[] = {"
    + "".join(f'{{"{name}", call<{name}>, METH_O, nullptr}}, ' for name in NAMES)
    + "{}};\n"
    'static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", nullptr, -1, methods};\n'
    "PyMODINIT_FUNC PyInit__core() { return PyModule_Create(&module); }\n"
)


def function(name, *steps, before="", marked="API"):
    """Every function returns its argument while it works. The steps lie far enough apart to merge."""
    body = "".join(f"  {step}\n\n\n" for step in steps)
    return (
        f"#include <calc/api.h>\n{before}\n{marked} long {name}(long number) {{\n{body}  return number;\n}}\n"
    )


def scale(*slips):
    steps = [f"number += {slip} * {at + 1};" for at, slip in enumerate(slips)]
    hidden = '__attribute__((visibility("hidden"))) long same(long);\nextern long nothing;'
    return {
        "src/scale.cpp": function(
            "scale", "number = same(number) + nothing + BASE - 7;", *steps, before=hidden
        )
    }


def source(name, *steps, **options):
    return {f"src/{name}.cpp": function(name, *steps, **options)}


def clamp(most):
    text = (
        f"#pragma once\ninline long clamp(long number) {{\n  return number < {most} ? number : {most};\n}}\n"
    )
    return {"include/calc/clamp.h": text}


def kernel(slip):
    text = f"static long fold_kernel(long number) {{\n  return number + {slip};\n}}\n"
    return {"src/kernels/fold.cpp": f"{text}long (*VARIANT)(long) = fold_kernel;\n"}


def tuned(slip):
    return source("tuned", "#ifdef TUNED", f"number += {slip};", "#endif")


def sealed(slip):
    # The library's own calls to a protected function go straight to it.
    inner = function("inner", f"number += {slip};", marked='__attribute__((visibility("protected")))')
    return {"src/inner.cpp": inner}


def table(name, value):
    """It only works as the library loads. `whole` is from the profile's prelude."""
    lines = (
        "#include <include/calc/api.h>",
        f"extern long {name};",
        f"static whole filled = {name} = {value};",
        "struct Owner { long* volatile held = new long; ~Owner() { delete held; } };",
        f"API Owner {name}_freed_at_exit;",
    )
    return {f"src/{name}.cpp": "".join(f"{line}\n" for line in lines)}


FIRST = {
    "calc/__init__.py": "from calc._core import *\n",
    "include/calc/api.h": API,
    "src/private.h": "long round_up(long);\n",
    "src/same.cpp": "long nothing = 0, offset, gain, volume;\nlong same(long number) {\n  return number;\n}\n"
    '__attribute__((used)) static const char flags[] = "-DBASE=7";\n',
    **scale(0, 0, 0, 0, 0, 0),
    **source("pad", "number = round_up(number);", before='#include "private.h"'),
    **source("round_up", "number += 1;", before='#include "private.h"', marked=""),
    **source("limit", "number = clamp(number);", before="#include <calc/clamp.h>"),
    **clamp(100),
    **tuned(0),
    **source("sealed", "number = inner(number);", before="long inner(long);"),
    **sealed(0),
    **source("shift", "number += 0;"),
    **source("flicker", "number += 0;"),
    **source("pair", "number += 0 * other();", before="long other();"),
    "src/other.cpp": "long other() {\n  return 0;\n}\n",
    **source(
        "fold",
        "number = (number ? wide : plain)(number);",
        before="extern long (*plain)(long), (*wide)(long);",
    ),
    **kernel(0),
    **source("merged", "number += 0;"),
    **source("moved", "number += helper(0);", before="long helper(long);"),
    **source("helper", "number += 0;"),
    **source("guarded", "long slip = 0;", "", "number += slip;"),
    **source("listed", "number += 0 * offset;", before="extern long offset;"),
    **table("offset", 0),
    **source("masked", "number += 0 * gain;", before="extern long gain;"),
    **table("gain", 1),
    **source("muted", "number += 0 * volume;", before="extern long volume;"),
    **table("volume", 0),
}
HISTORY = {
    "scale 1": scale(0, 0, 0, 0, 0, "00"),
    "scale 2": scale(0, 0, 0, 0, "00", "00"),
    "scale 3": scale(0, 0, 0, "00", "00", "00"),
    "scale 4": scale(0, 0, "00", "00", "00", "00"),
    "scale": scale(0, 1, "00", "00", "00", "00") | {"src/unused.cpp": "long unused() {\n  return 1;\n}\n"},
    "unused": {"src/unused.cpp": "long unused() {\n  return 2;\n}\n"},
    "pad": source("round_up", "number += 0;", before='#include "private.h"', marked=""),
    "limit": clamp(3),
    "tuned": tuned(1),
    "sealed": sealed(1),
    "shift": source("shift", "number += 1;"),
    "shift reworded": source("shift", "number = number + 1;"),
    "flicker first": source("flicker", "number += 1;"),
    "flicker reverted": source("flicker", "number += 0;"),
    "flicker": source("flicker", "number += 1;"),
    "pair first": {"src/other.cpp": "long other() {\n  return 1;\n}\n"},
    "pair second": source("pair", "number += 1 * other();", before="long other();"),
    "moved": source("helper", "number += 1;"),
    "moved into the caller": source("moved", "helper(0); number += 1;", before="long helper(long);"),
    "moved out of the helper": source("helper", "number += 0;"),
    "fold": kernel(1),
    "guarded first": source("guarded", "long slip = 1;", "", "number += slip;"),
    "guarded mended": source("guarded", "long slip = 1;", "slip = 0;", "number += slip;"),
    "guarded": source("guarded", "long slip = 1;", "", "number += slip;"),
    "listed": source("listed", "number += 1 * offset;", before="extern long offset;") | table("offset", 1),
    "masked first": source("masked", "number += 1 * gain;", before="extern long gain;") | table("gain", 0),
    "masked": table("gain", 1),
    "muted first": source("muted", "number += 1 * volume;", before="extern long volume;")
    | table("volume", 1),
    "muted mended": table("volume", 0),
    "muted": table("volume", 1),
}


@dataclass
class Calc:
    world: World
    repo: Repo
    commits: dict[str, str]
    """By subject. The one named after a function brings its bug, except that `pad` mends it."""
    wheels: dict[str, dict]
    """The files of each version."""

    def run(self, name, *, bad="1.1.0", **options):
        script = f'import calc\n\nassert calc.{name}(5) == 5, "{name} changed its argument"\n'
        report = f"```python\n{script}```\n\n```\nAssertionError: {name} changed its argument\n```\n\ncalc=={bad}\n"
        profile = self.world.file("calc.yaml", PROFILE)
        usual = {"profile": [profile], "repo": [f"calc={self.repo.path}"], "compile": "files"}
        return self.world.run(report, **usual | options)


def make_calc(world):
    repo = Repo(world.folder / "calc.git")
    first, first_day = repo.commit(FIRST), repo.today
    commits = dict(
        zip(HISTORY, repo.commits([(files, name) for name, files in HISTORY.items()]), strict=True)
    )
    slip = source("merged", "number += 1;")
    commits["merged"] = repo.commit(slip, "merged", branch="topic", start=commits["fold"])
    last = repo.commit(slip, "Merge the topic", merge=commits["merged"])
    tree = world.folder / "tree"
    (tree / "calc/lib").mkdir(parents=True)
    (tree / "module.cpp").write_text(MODULE)
    wheels = {}
    for version, commit, day in (("1.0.0", first, first_day), ("1.1.0", last, repo.today)):
        files = repo.files(commit)
        shipped = {f"calc/{path}": text for path, text in files.items() if path.startswith("include/")}
        shipped |= {
            "calc/__init__.py": files["calc/__init__.py"],
            "calc/version.py": f"git_version = '{commit}'\n",
        }
        wheels[version] = shipped | _compiled(tree, files)
        world.index.add(make_wheel("calc", version, wheels[version], day))
    return Calc(world, repo, commits, wheels)


def _compiled(tree, files):
    variants = {
        f"fold.cpp.{name.upper()}.cpp": f'#define VARIANT {name}\n#include "src/kernels/fold.cpp"\n'
        for name in ("plain", "wide")
    }
    for path, text in (files | variants).items():
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).write_text(text)
    sources = [path for path in files if path.count("/") == 1 and path.endswith(".cpp")]
    library, module = "calc/lib/libcalc.so", "calc/_core.so"
    flags = [
        "g++",
        "-shared",
        "-fPIC",
        "-O2",
        "-fvisibility=hidden",
        "-Iinclude",
        "-I.",
        "-DBASE=7",
        "-DTUNED",
        "-Dwhole=long",
    ]
    subprocess.run([*flags, *sources, *variants, "-o", library], cwd=tree, check=True)
    if not (tree / module).exists():
        linked = ["module.cpp", "-Lcalc/lib", "-lcalc", "-Wl,-rpath,$ORIGIN/lib", "-o", module]
        subprocess.run([*flags, f"-I{sysconfig.get_path('include')}", *linked], cwd=tree, check=True)
    return {path: (tree / path).read_bytes() for path in (library, module)}
