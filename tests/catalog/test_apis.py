"""Whether a release lacks an API is read from its wheel, and is never guessed."""

import random

import pytest

from support.index import make_wheel
from support.toy import PYTHON, day_of
from torchbisect.cache.cache import Cache
from torchbisect.catalog.indexes import Catalog
from torchbisect.profiles import Profiles

HAS = {
    "__init__.py": "from .core import *\nfrom . import ops as o\n",
    "core.py": "def halve(n): ...\n",
    "ops/__init__.py": "from toylib.core import halve\n",
}
MANY = {f"filler{number}.py": "" for number in range(60)}
NATIVE = MANY | {
    "__init__.py": "import sys\nfrom toylib._C import *\n"
    "for name in dir(_C._Ops):\n    globals()[name] = getattr(_C._Ops, name)\n"
    "def register(name, module):\n    setattr(sys.modules[__name__], name, module)\n",
    "_C.cpython-311-x86_64-linux-gnu.so": b"\0",
    "_C/__init__.pyi": "class Graph:\n    def halve(self): ...\n",
    "_C/_Ops.pyi": "def add(a, b): ...\n",
}


def lacks(world, old, api="toylib.halve", new=HAS):
    for version, files in (("1.0", old), ("2.0", new)):
        files = {f"toylib/{path}": text for path, text in files.items()}
        world.index.add(make_wheel("toylib", version, files, day_of(0)))
    catalog = Catalog(world.options(), Profiles(()), Cache(world.cache_dir), print)
    older, newer = catalog.releases("toylib", "cpu")
    return catalog.lacks(older, api, PYTHON, known=newer)


@pytest.mark.parametrize(
    ("old", "api"),
    [
        (HAS | {"core.py": "def double(n): ...\n"}, "toylib.halve"),
        ({"__init__.py": ""}, "toylib.ops.halve"),
        (HAS | {"ops/__init__.py": ""}, "toylib.o.halve"),
        (NATIVE, "toylib.halve"),
    ],
)
def test_a_name_that_is_nowhere_is_lacking(world, old, api):
    assert lacks(world, old, api)


@pytest.mark.parametrize(
    "old",
    [
        HAS,
        {"__init__.py": "from elsewhere import *\n"},
        {"__init__.py": "from elsewhere import halve\n"},
        {"__init__.py": "def __getattr__(name): ...\n"},
        {"__init__.py": "from ._C import *\n", "_C.abi3.so": b"\0"},
        {"__init__.py": "", "halve.abi3.so": b"\0"},
        {"__init__.py": "print 'old'\n"},
        {"__init__.py": "from .a import *\n", "a.py": "from toylib import *\n"},
        {"__init__.py": "from . import a\n", "a.py": "import toylib\ntoylib.halve = abs\n"},
        MANY | {"__init__.py": "def a():\n    globals().update(x)\ndef b():\n    a()\nb()\n"},
        MANY | {"__init__.py": "def load():\n    global halve\n"},
        MANY | {"__init__.py": "import sys\nsys.modules[__name__] = Lazy()\n"},
        NATIVE | {"_C/_Ops.pyi": "def halve(a): ...\n"},
        {"other.py": ""},
    ],
)
def test_a_name_that_may_be_there_is_not_lacking(world, old):
    assert not lacks(world, old)


def test_a_name_that_reading_does_not_find_in_the_known_release_is_not_lacking(world):
    assert not lacks(world, NATIVE, "toylib.float32", new=NATIVE)


def test_only_a_small_part_of_a_wheel_is_read(world):
    assert lacks(world, {"__init__.py": "", "weights": random.Random(0).randbytes(2**21)})
    assert world.index.bytes_sent < 2**18


def test_a_server_without_ranges_tells_nothing(world):
    world.index.ranges = False
    assert not lacks(world, {"__init__.py": ""})


def test_a_name_is_lacking_in_a_release_that_shares_no_python_with_the_known_one(world):
    for version, text, tag in (("1.0", "", "cp37"), ("2.0", "def halve(n): ...\n", "cp312")):
        files = {"toylib/__init__.py": text}
        world.index.add(make_wheel("toylib", version, files, day_of(0), tag=f"{tag}-none-any"))
    catalog = Catalog(world.options(), Profiles(()), Cache(world.cache_dir), print)
    older, newer = catalog.releases("toylib", "cpu")
    assert catalog.lacks(older, "toylib.halve", "3.7", known=newer)
