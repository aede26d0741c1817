"""A Jupyter notebook as a report: its notes, and then its code cells as one IPython session."""

import json
import re
import textwrap
from typing import Any

from torchbisect.core.errors import BadInput
from torchbisect.report.structure.magics import WRITEFILE, plain_cell

LARGEST = 100_000_000
_FENCE = "~" * 40
_DAMAGED = "The notebook is damaged or cut short; save it again from Jupyter."
_INLINE_IMAGE = re.compile(r"data:[\w/+.-]+;base64,[A-Za-z0-9+/=]+")
# What an installer prints about other versions and conflicts says nothing of the failure.
_INSTALLER = re.compile(
    r"(?m)^.{0,12}(?:Requirement already satisfied|Collecting |Looking in indexes|Successfully (?:un)?installed)"
)


def is_notebook(text: str) -> bool:
    return bool(
        re.match(r'\ufeff?\s*\{\s*"\w+"\s*:', text) and re.search(r'(?<!\\)"(?:cells|nbformat)"\s*:', text)
    )


def without_plots(text: str) -> str:
    """The same notebook with only what is read of it, so that pictures do not count toward a report's size."""

    def slim(table: dict[str, Any]) -> dict[str, Any]:
        if isinstance(table.get("data"), dict) and "output_type" in table:
            table["data"] = {kind: shown for kind, shown in table["data"].items() if kind == "text/plain"}
        if table.get("cell_type") == "markdown" and isinstance(table.get("source"), list | str):
            table["source"] = _INLINE_IMAGE.sub("", "".join(table["source"]))
        return {
            key: value for key, value in table.items() if key not in ("attachments", "widgets", "png", "jpeg")
        }

    try:
        return json.dumps(json.loads(text.lstrip("\ufeff"), object_hook=slim), ensure_ascii=False)
    except (ValueError, TypeError, RecursionError):
        raise BadInput(_DAMAGED) from None


def notebook_as_markdown(text: str) -> str:
    import nbformat  # It takes longer to import than a report to read.

    try:
        notebook = nbformat.reads(text, as_version=4, capture_validation_error={})  # type: ignore[no-untyped-call]
        notes = [cell.source for cell in notebook.cells if cell.cell_type == "markdown"]
        cells = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
        installs = [line for cell in cells for line in plain_cell(_source(cell)).installs]
        session = "\n".join(map(_entry, cells))
        files = [_source(cell) for cell in cells if WRITEFILE.match(_source(cell))]
        python = notebook.metadata.get("language_info", {}).get("version")
    except (ValueError, AttributeError, KeyError, TypeError, nbformat.ValidationError):
        raise BadInput(_DAMAGED) from None
    blocks = [f"{_FENCE}\n{block}\n{_FENCE}" for block in ("\n".join(installs), *files, session) if block]
    return "\n\n".join([*notes, *blocks, f"Python version: {python}" if python else ""])


def _source(cell: Any) -> str:
    return textwrap.dedent(cell.source.replace("\r\n", "\n")).strip()


def _entry(cell: Any) -> str:
    if WRITEFILE.match(source := _source(cell)):
        return ""
    shown = [
        "\n".join(each.traceback)
        if each.output_type == "error"
        else each.get("text") or each.get("data", {}).get("text/plain", "")
        for each in cell.get("outputs", ())
        if not (plain_cell(source).installs and _INSTALLER.search(each.get("text", "")))
    ]
    return "\n".join(["In [1]: " + source.replace("\n", "\n   ...: "), *(each.rstrip() for each in shown)])
