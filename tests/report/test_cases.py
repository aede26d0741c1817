"""Whole invented reports. Their labels are model-labelled."""

import json
from pathlib import Path

import pytest

from torchbisect.core.errors import BadInput
from torchbisect.profiles import Profiles
from torchbisect.report import extract_json, read_source, read_text
from torchbisect.report.text import decode

CASES = sorted(path.parent for path in Path(__file__).parent.glob("cases/*/issue.md"))
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def curly(text):
    return text.replace('("', "(\u201c").replace('")', "\u201d)").replace("'", "\u2019")


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "non-breaking spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "curly quotes": lambda text: curly(text).encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
}


@every_case
def test_reading(case):
    want = json.loads((case / "expected.json").read_text())
    got = extract_json(read_text((case / "issue.md").read_text(encoding="utf-8")))
    script = got["script"] or ""
    assert [text for text in want.pop("repro_contains") if text not in script] == []
    assert [text for text in want.pop("repro_excludes") if text in script] == []
    assert {key: got[key] for key in want} == want
    assert len(got["missing"]) == (0 if want["runnable"] else 1)
    compile(script, "repro.py", "exec")


@every_case
def test_the_way_a_file_was_saved_changes_nothing(case, tmp_path):
    text = (case / "issue.md").read_text(encoding="utf-8")
    want = read_text(text)
    for name, save in SAVED.items():
        (tmp_path / "saved.md").write_bytes(save(text))
        assert read_source(str(tmp_path / "saved.md"), Profiles(), upstream=False, network=False) == want, (
            name
        )


def test_a_windows_code_page(tmp_path):
    (tmp_path / "a.txt").write_bytes(
        "import torch\ntorch.load(\u201cw.pt\u201d)\n\nKeyError: 1".encode("cp1252")
    )
    assert "w.pt" in read_source(str(tmp_path / "a.txt"), Profiles(), upstream=False).missing[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_short_files_keep_every_character(encoding):
    for text in (
        "",
        "x",
        "\u00e9",
        "it\u2019s",
        "5 \u00b5s",
        "x = 1 # \u00b15\u00b0\n",
        "\u20ac5",
        "\x1b[31mE",
    ):
        assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["", " \n\n", "# Title only", "\ufeff"])
def test_an_empty_body_is_nothing_to_run(text):
    got = extract_json(read_text(text))
    assert (got["runnable"], got["symptom"], got["missing"]) == (
        False,
        "none",
        ["a script that shows the problem"],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\u00e9" * 500_001, "larger than 1 MB"),
        ("> " * 5000 + "x", "100 levels"),
        ("- " * 500 + "x", "100 levels"),
    ],
    ids=["large", "quotes", "lists"],
)
def test_refusals(text, message):
    with pytest.raises(BadInput, match=message):
        read_text(text)
