# mypy: ignore-errors
"""Starts the observer in every Python process of a probe. PYTEST_DONT_REWRITE"""

import os
import sys
from importlib.machinery import PathFinder

HERE = os.path.dirname(__file__)


def load(name):
    # Under the import system's own file name, the observer's frames are left out of tracebacks and of a
    # warning's stack level, and Dynamo does not try to compile them.
    with open(os.path.join(HERE, name + ".py"), "rb") as file:
        code = compile(file.read(), "<frozen importlib._bootstrap>", "exec")
    module = type(sys)("torchbisect_" + name)
    exec(code, module.__dict__)
    return module


def run_the_environments_own():
    spec = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != HERE])
    if spec and spec.loader:
        exec(spec.loader.get_code("sitecustomize"), {"__name__": "sitecustomize", "__file__": spec.origin})


def pytest_exception_interact(node, call):
    error = call.excinfo.value
    if type(error).__name__ == "CollectError":
        error = error.__cause__ or error
    observer.test_failed(error, "" if call.when == "collect" else node.nodeid)


if "TORCHBISECT_OBSERVE" in os.environ:
    observer = load("observer")
    observer.start(load)
    plugin = "pytest_outcomes" if {"BISECT_TEST", "BISECT_TESTS"} & set(os.environ) else __name__
    os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, [os.environ.get("PYTEST_PLUGINS"), plugin]))
run_the_environments_own()
