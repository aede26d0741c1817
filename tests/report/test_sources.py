import io
import subprocess
import sys

import pytest

from support.attachments import canned_server
from torchbisect.core.errors import BadInput, Fault
from torchbisect.profiles import Profiles
from torchbisect.report import Report, follow_links, read_source, read_text
from torchbisect.report.sources.github import api_for, may_contact

SCRIPT = "import torch\ntorch.ones(1).cuda().a()\n"
GIST = "https://gist.github.com/someone/abcdef0123456789"


@pytest.fixture
def api(monkeypatch):
    with canned_server() as server:
        monkeypatch.setenv("GITHUB_API_URL", server.url)
        monkeypatch.setenv("GITHUB_TOKEN", "secret")
        monkeypatch.delenv("GITHUB_SERVER_URL", raising=False)
        monkeypatch.setattr("torchbisect.report.sources.github.sleep", lambda _: None)
        yield server


def read(source, **options):
    return read_source(str(source), Profiles(), upstream=False, **options)


def add_issue(api, body, *comments):
    path = "/repos/acme/nets/issues/7"
    api.answers[path] = (
        200,
        {"url": api.url + path, "title": "It fails", "body": body, "user": {"login": "ann"}},
    )
    api.answers[f"{path}/comments"] = (
        200,
        [{"body": text, "user": {"login": name}} for name, text in comments],
    )


def add_gist(api, **files):
    listed = {name.replace("_", "."): {"content": text} for name, text in files.items()}
    api.answers["/gists/abcdef0123456789"] = 200, {"files": listed}


@pytest.mark.parametrize("source", ["acme/nets#7", "https://github.com/acme/nets/issues/7#issuecomment-1"])
def test_an_issue_is_read_with_its_comments_less_those_of_bots(api, source):
    add_issue(api, None, ("helper[bot]", "torch 1.0.0 works"), ("ann", f"On torch 2.1.0:\n```\n{SCRIPT}```"))
    report = read(source)
    assert (report.title, report.bad, report.good) == ("It fails", {"torch": "2.1.0"}, {})
    assert report.fetched and report.repros[0].script == SCRIPT
    assert {token for _, token in api.requests} == {"token secret"}


@pytest.mark.parametrize(
    ("status", "error", "words"),
    [(404, BadInput, "no issue"), (401, BadInput, "GITHUB_TOKEN"), (500, Fault, "500")],
)
def test_what_github_refuses_is_one_sentence(api, status, error, words):
    api.answers["/repos/acme/nets/issues/7"] = status, {"message": "no"}
    with pytest.raises(error, match=words):
        read("acme/nets#7")


def test_an_api_that_is_down(api):
    api.shutdown()
    api.server_close()
    with pytest.raises(Fault, match="cannot be reached"):
        read("acme/nets#7")


def test_which_api_gets_the_token(api, monkeypatch):
    assert api_for("", upstream=True) == (api.url, "secret")
    assert api_for("github.com", upstream=True) == ("https://api.github.com", None)
    with pytest.raises(BadInput, match="not GitHub"):
        api_for("example.org", upstream=True)
    monkeypatch.delenv("GITHUB_API_URL")
    assert api_for("github.com", upstream=True) == ("https://api.github.com", "secret")
    with pytest.raises(BadInput, match="no-upstream"):
        api_for("github.com", upstream=False)


def test_a_gist_supplies_the_script_and_is_asked_for_with_the_token(api):
    add_gist(api, notes_txt="hello", bug_py=SCRIPT)
    report = follow_links(read_text(f"KeyError: 1\n\nSee {GIST}"), Profiles(), upstream=False)
    assert (report.repros[0].script, report.device, report.missing, report.fetched) == (
        SCRIPT,
        "cuda",
        (),
        True,
    )
    assert GIST in report.repros[0].edits[0]
    assert api.requests == [("/gists/abcdef0123456789", "token secret")]


def test_a_gist_that_is_refused_to_the_token_is_asked_for_without(api):
    api.answers["/gists/abcdef0123456789"] = 403, {"message": "Resource not accessible by integration"}
    follow_links(Report(links=(GIST,)), Profiles(), upstream=False)
    assert [token for _, token in api.requests] == ["token secret", None]


def test_the_token_follows_no_redirect_and_no_link_that_a_stranger_chose(api):
    api.answers["/gists/abcdef0123456789"] = 302, "/repos/acme/private"
    follow_links(Report(links=(GIST, f"{api.url}/repos/acme/private")), Profiles(), upstream=False)
    assert {token for path, token in api.requests if "private" in path} == {None}


def test_links_are_left_alone_without_network_or_need(api, tmp_path):
    (tmp_path / "a.md").write_text(f"See {GIST}")
    (tmp_path / "b.md").write_text(f"```\n{SCRIPT}```\nSee {GIST}")
    assert GIST in read(tmp_path / "a.md", network=False).missing[0]
    assert not read(tmp_path / "b.md").fetched
    assert api.requests == []


def test_an_attachment_is_followed_through_a_redirect(api):
    api.answers |= {"/a.py": (302, "/b.py"), "/b.py": (200, SCRIPT)}
    report = follow_links(Report(links=(f"{api.url}/a.py",)), Profiles(), upstream=False)
    assert report.repros[0].script == SCRIPT


def test_a_redirect_to_another_host_is_not_followed(api):
    with canned_server() as other:
        api.answers["/a.py"] = 302, f"{other.url}/a.py"
        report = follow_links(Report(links=(f"{api.url}/a.py",)), Profiles(), upstream=False)
    assert "away from GitHub" in report.missing[0] and other.requests == []


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((200, "#" * 300_000), "larger than"),
        ((404, ""), "404"),
        ((302, "/a.py"), "too often"),
        ((200, "hi"), "script"),
    ],
    ids=["large", "gone", "loop", "prose"],
)
def test_a_link_that_gives_nothing_becomes_what_is_missing(api, answer, words):
    api.answers["/a.py"] = answer
    report = follow_links(Report(links=(f"{api.url}/a.py",)), Profiles(), upstream=False)
    assert not report.repros and words in report.missing[0]


def test_only_github_is_linked_to_or_contacted(api):
    attached = "https://github.com/user-attachments/files/12/bug.py"
    assert read_text(
        f"[a]({attached}) https://example.org/b.py https://github.com/a/b/files/1/c.zip"
    ).links == (attached,)
    assert may_contact(attached, upstream=True) and not may_contact(attached, upstream=False)
    for url in (
        "http://github.com/a",
        "https://github.com.example.org/a",
        "https://github.com@example.org/a",
    ):
        assert not may_contact(url, upstream=True)


def test_a_script_file_is_its_own_report(tmp_path):
    text = f'# /// script\n# dependencies = ["torch==2.1.0"]\n# ///\n# the slow path\n{SCRIPT}'
    (tmp_path / "bug.py").write_bytes(text.encode("utf-16"))
    report = read(tmp_path / "bug.py")
    assert (report.repros[0].script, report.bad, report.symptom.kind) == (text, {"torch": "2.1.0"}, "none")
    assert (report.device, report.fetched) == ("cuda", False)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SCRIPT.encode())))
    assert read("-").repros[0].script == SCRIPT


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("absent.md", "no file"),
        (".", "cannot be read"),
        ("big.md", "1 MB"),
        ("https://example.org/a", "not the address"),
    ],
)
def test_sources_that_cannot_be_read(tmp_path, monkeypatch, source, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "big.md").write_bytes(b"a" * 1_000_001)
    with pytest.raises(BadInput, match=words):
        read(source)


def test_reading_a_file_imports_no_network_library():
    code = "import sys, torchbisect.report; print({'github', 'requests'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
