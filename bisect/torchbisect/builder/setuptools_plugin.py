"""Makes setuptools, which compiles an extension's files one by one, use every core.

The commands are collected in a dry run and run side by side only to fill ccache. The build itself then goes
on unchanged, so nothing done here decides what is in the wheel.

This is copied into the build's environment, whose Python may be as old as 3.6.
"""

import functools
import importlib
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Callable  # noqa: UP035

BEHIND_CCACHE = ("cc", "gcc", "c++", "g++")
# Newer versions of setuptools start a program through `call`.
STARTERS = ("spawn", "call")

# `build_ext --parallel` shares one compiler between threads.
_dry_run = threading.local()


def plug_in(distribution: object) -> None:
    with suppress(ImportError):
        _patch(importlib.import_module("distutils.ccompiler").CCompiler)


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _patch(compiler: Any) -> None:
    compiler.compile = _warming(compiler.compile)
    for name in STARTERS:
        if hasattr(compiler, name):
            setattr(compiler, name, _collecting(getattr(compiler, name)))


def _warming(compile_: Callable[..., Any]) -> Callable[..., Any]:
    def compile_warm(self: object, sources: Any, *more: Any, **named: Any) -> Any:
        sources, jobs = list(sources), os.environ.get("MAX_JOBS", "")
        if len(sources) > 1 and jobs.isdigit() and int(jobs) > 1:
            commands: list[list[str]] = []
            _dry_run.commands = commands
            # A real fault shows again below, with its own message.
            with suppress(Exception):
                compile_(self, sources, *more, **named)
            _dry_run.commands = None
            with ThreadPoolExecutor(int(jobs)) as pool:
                pool.map(_run_quietly, [words for words in commands if words[0] in BEHIND_CCACHE])
        return compile_(self, sources, *more, **named)

    return compile_warm


def _collecting(start: Callable[..., Any]) -> Callable[..., Any]:
    def start_or_collect(self: object, cmd: Any, *more: Any, **named: Any) -> Any:
        commands = getattr(_dry_run, "commands", None)
        return start(self, cmd, *more, **named) if commands is None else commands.append(list(cmd))

    return start_or_collect


def _run_quietly(words: "list[str]") -> None:
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
