"""The records that `TORCH_LOGS` turns on, as a report quotes them and as a run writes them."""

import re

# torch 2.1 and 2.2 put the artifact at the end of the logger's name, and later versions in brackets.
_RECORD = re.compile(r"[\[.]__(?P<artifact>[a-z][a-z_]{1,40}[a-z])(?:\]|: \[[A-Z]+\])(?P<text>.*)")
COUNT_MARK = "Dynamo counted"
COUNTERS = {
    "graph_breaks": 'sum(counters["graph_break"].values()) + sum(counters["unimplemented"].values())',
    "recompiles": 'counters["frames"]["total"]',
}
"""The artifacts whose every record is a complaint, and how Dynamo counts those whether or not it logs them."""


def records(text: str) -> dict[str, list[str]]:
    """Each artifact's lines, less what the logger puts in front."""
    found: dict[str, list[str]] = {}
    for record in _RECORD.finditer(text):
        found.setdefault(record["artifact"], []).append(record["text"].strip())
    return found
