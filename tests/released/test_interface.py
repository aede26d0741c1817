"""Every call of the engine, the readers and the search that was valid in a release is still valid."""

import importlib
import json
from functools import reduce
from pathlib import Path

import pytest

from released.interface import parameters

ROWS = [
    json.loads(line) for line in (Path(__file__).parent / "samples/interface.jsonl").read_text().splitlines()
]


@pytest.mark.parametrize("module", sorted({row[0] for row in ROWS}))
def test_public_names_keep_their_signatures(module):
    for _, name, before in (row for row in ROWS if row[0] == module):
        value = reduce(getattr, name.split("."), importlib.import_module(module))
        if before is None:
            continue
        now = {each[0]: each for each in parameters(value)}
        for position, (parameter, kind, default) in enumerate(before):
            where = f"{name}({parameter})"
            assert parameter in now, where
            assert now[parameter][1] == kind, where
            assert default is None or now[parameter][2] == default, where
            assert not kind.startswith("POSITIONAL") or list(now).index(parameter) == position, where
        known = {each[0] for each in before}
        required = [
            parameter
            for parameter, kind, default in now.values()
            if parameter not in known and default is None and not kind.startswith("VAR_")
        ]
        assert not required, name
