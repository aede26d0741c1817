import json
import pickle
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.toy import report_of
from torchbisect.cache.cache import Cache
from torchbisect.catalog import weights as downloads
from torchbisect.catalog.weights import Downloader, allowed_origins
from torchbisect.engine import Control, try_on
from torchbisect.options import Options
from torchbisect.report import read_text


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers))
        status, headers, body = self.server.answers.get(self.path, (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("X-Repo-Commit", self.server.commit)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hosts():
    """Two servers on loopback."""
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    for server in servers:
        server.asked, server.answers, server.url = [], {}, f"http://127.0.0.1:{server.server_port}"
        server.commit = "a" * 40
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield servers
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def fetch(tmp_path, hosts):
    """Asks for paths of the first server, which alone is allowed."""
    with ExitStack() as held:
        downloader = Downloader([hosts[0].url], Cache(tmp_path / "cache"), held)

        def ask(*paths):
            downloader.fetch(
                [hosts[0].url + each if each[0] == "/" else each for each in paths], downloader.downloads
            )
            return downloader.downloads

        yield ask


def test_the_default_hosts_are_not_contacted_under_no_upstream():
    assert "https://huggingface.co" in allowed_origins(Options())
    assert (
        allowed_origins(Options(no_upstream=True)) == allowed_origins(Options(download_host=("none",))) == ()
    )


def test_an_address_or_a_redirect_off_the_list_is_never_asked_for(fetch, hosts):
    listed, other = hosts
    listed.answers["/moved"] = (302, {"Location": f"{other.url}/weights"}, b"")
    listed.answers["/loop"] = (302, {"Location": "/loop"}, b"")
    disguised = other.url.replace("//", f"//{listed.url[7:]}@")
    given = fetch(
        "/moved", "/loop", f"{other.url}/weights", f"{disguised}/weights", f"{other.url}\\@{listed.url[7:]}/"
    )
    assert (given.fetched, other.asked) == ({}, [])
    assert [why.split()[:3] for why in given.refused.values()] == [
        ["it", "redirects", "to"],
        ["it", "redirects", "too"],
    ]


def test_no_credentials_or_cookies_are_sent_and_nothing_is_unpickled(fetch, hosts, tmp_path, monkeypatch):
    class Loud:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    hosts[0].answers["/first"] = (302, {"Location": "/second", "Set-Cookie": "id=1"}, b"")
    hosts[0].answers["/second"] = (200, {}, pickle.dumps(Loud()))
    (folder,) = fetch("/first").fetched.values()
    assert (folder / "body").read_bytes() == pickle.dumps(Loud())
    assert [(path, each["Authorization"], each["Cookie"]) for path, each in hosts[0].asked] == [
        ("/first", None, None),
        ("/second", None, None),
    ]
    assert not (tmp_path / "unpickled").exists()


def test_size_and_count_are_capped_whatever_the_server_declares(fetch, hosts, monkeypatch):
    for name, cap in (("LARGEST_FILE", 100), ("LARGEST_TOTAL", 150), ("MOST_DOWNLOADS", 5)):
        monkeypatch.setattr(downloads, name, cap)
    hosts[0].answers |= {
        "/declared": (200, {"Content-Length": "101"}, b"x" * 101),
        "/undeclared": (200, {}, b"x" * 101),
        "/short": (200, {"Content-Length": "50"}, b"x" * 10),
        **{f"/{each}": (200, {}, b"x" * 100) for each in "abc"},
    }
    given = fetch("/declared", "/undeclared", "/short", "/a", "/b", "/c")
    assert list(given.fetched) == [f"{hosts[0].url}/a"]
    assert [why.split()[:4] for why in given.refused.values()] == [
        *[["it", "is", "larger", "than"]] * 2,
        ["its", "answer", "was", "cut"],
        ["a", "repro's", "downloads", "may"],
    ]
    assert given.closed == "a repro may ask for at most 5 downloads"
    assert "/c" not in dict(hosts[0].asked)


def in_a_new_search(tmp_path, host, path):
    """The status and the body that a repro is given."""
    with ExitStack() as held:
        downloader = Downloader([host.url], Cache(tmp_path / "cache"), held)
        downloader.fetch([host.url + path], downloader.downloads)
        folder = downloader.downloads.fetched[host.url + path]
        return json.loads((folder / "head").read_text())["status"], (folder / "body").read_bytes()


def test_weights_follow_their_branch_and_are_kept_while_it_stays(tmp_path, hosts):
    hub, path = hosts[0], "/org/net/resolve/main/model.bin"
    for commit, served, given in (("a", b"one", b"one"), ("a", b"unread", b"one"), ("b", b"two", b"two")):
        hub.commit, hub.answers[path] = commit * 40, (200, {}, served)
        assert in_a_new_search(tmp_path, hub, path) == (200, given)
    hub.answers[path] = (503, {}, b"")
    assert in_a_new_search(tmp_path, hub, path) == (200, b"two")


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", "X-Nothing"])
def test_a_file_that_was_replaced_is_fetched_again(tmp_path, hosts, validator):
    for body in (b"one", b"two"):
        hosts[0].answers["/w.pth"] = (200, {validator: body.decode()}, body)
        assert in_a_new_search(tmp_path, hosts[0], "/w.pth") == (200, body)


def test_a_404_met_while_mending_an_entry_is_not_kept(tmp_path, hosts):
    present = hosts[0].answers["/w.pth"] = (200, {"ETag": '"1"'}, b"weights")
    in_a_new_search(tmp_path, hosts[0], "/w.pth")
    next(tmp_path.rglob("body")).unlink()
    del hosts[0].answers["/w.pth"]
    assert in_a_new_search(tmp_path, hosts[0], "/w.pth") == (404, b"")
    hosts[0].answers["/w.pth"] = present
    assert in_a_new_search(tmp_path, hosts[0], "/w.pth") == (200, b"weights")


def test_a_tokenizers_files_come_with_the_first_and_are_stored_once(fetch, hosts, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "MOST_DOWNLOADS", 2)
    hub, names = hosts[0], ("tokenizer_config.json", "vocab.txt", "tokenizer.json")
    hub.answers |= {f"/org/net/resolve/main/{name}": (200, {}, name.encode()) for name in names}
    given = fetch(f"/org/net/resolve/main/{names[0]}").fetched
    for revision in ("main", hub.commit):
        folder = f"{hub.url}/org/net/resolve/{revision}"
        assert tuple((given[f"{folder}/{name}"] / "body").read_text() for name in names) == names
        assert json.loads((given[f"{folder}/added_tokens.json"] / "head").read_text())["status"] == 404
    assert sorted(filter(None, (path.read_text() for path in tmp_path.rglob("body")))) == sorted(names)
    assert not fetch("/org/net/resolve/main/model.bin").closed


def loading(url):
    return f"import toylib\nfrom urllib.request import urlopen\n\nprint(toylib.halve(len(urlopen('{url}').read())))\n"


@pytest.mark.engine
def test_weights_are_fetched_once_for_a_whole_search(world, hosts):
    world.library(broken=range(13, 40))
    hosts[0].answers["/w.pth"] = (200, {"ETag": '"1"'}, b"1234567")
    report = report_of(loading(f"{hosts[0].url}/w.pth"))
    options = {"sandbox": "docker", "good": ["1.1.0"], "only_range": True, "download_host": [hosts[0].url]}
    options["until"] = "releases"
    verdict = world.run(report, **options)
    assert verdict.findings[0].releases == ("1.1.0", "1.2.0")
    assert {probe.result for probe in verdict.probes} == {"good", "bad"}
    assert world.run(report, fresh=True, **options).reproduced
    assert [path for path, _ in hosts[0].asked] == ["/w.pth"] * 2
    assert len(list(world.cache_dir.glob("v1/downloads/*/body"))) == 1


@pytest.mark.engine
def test_a_download_that_is_refused_is_a_skip_that_says_why(world, hosts):
    world.library(broken=range(13, 40))
    hosts[0].answers["/w.pth"] = (302, {"Location": f"{hosts[1].url}/w.pth"}, b"")
    verdict = world.run(
        report_of(loading(f"{hosts[0].url}/w.pth")), sandbox="docker", download_host=[hosts[0].url]
    )
    assert (verdict.status, verdict.next_flags) == ("inconclusive", ("--download-host=HOST",))
    assert f"it redirects to {hosts[1].url}" in verdict.reason


@pytest.mark.engine
def test_a_file_that_the_host_lacks_is_no_failure_and_is_asked_for_again_later(world, hosts):
    world.library(broken=range(13, 40))
    script = world.file("bug.py", loading(f"{hosts[0].url}/w.pth"))
    options = {
        "script": script,
        "bad": ["toylib==1.2.0"],
        "sandbox": "docker",
        "download_host": [f"{hosts[0].url}/"],
        "until": "releases",
    }
    assert "it needs a download" in world.run("", **options).reason
    hosts[0].answers["/w.pth"] = (200, {}, b"1234567")
    assert world.run("", good=["1.1.0"], only_range=True, **options).matched.startswith("ValueError")


@pytest.mark.engine
@pytest.mark.real
def test_the_hubs_own_client_gets_a_file_and_hears_that_another_is_missing(world, hosts, capfd):
    from torchbisect.cli import main

    hub = hosts[0]
    hub.answers["/org/net/resolve/main/model.safetensors"] = (302, {"Location": "/blob"}, b"")
    hub.answers["/org/net/resolve/main/extra.json"] = (404, {"X-Error-Code": "EntryNotFound"}, b"")
    hub.answers["/blob"] = (200, {}, b"weights")
    script = """\
        from huggingface_hub import hf_hub_download
        print(open(hf_hub_download("org/net", "model.safetensors")).read())
        hf_hub_download("org/net", "extra.json")
        """
    flags = [f"--env=HF_ENDPOINT={hub.url}", f"--download-host={hub.url}", f"--cache-dir={world.cache_dir}"]
    main(
        [
            "try",
            str(world.file("hub.py", script)),
            "--on=huggingface-hub==0.25.2",
            "--sandbox=docker",
            "--json",
            *flags,
        ]
    )
    out, err = capfd.readouterr()
    assert "weights" in err.splitlines()
    assert "it needs a download (EntryNotFoundError" in json.loads(out)["reason"]


@pytest.mark.engine
def test_runs_on_weights_that_have_since_changed_are_not_replayed(world, hosts):
    world.library(core=lambda _: "def halve(size):\n    assert size != 7, 'seven is odd'\n")
    report = report_of(loading(f"{hosts[0].url}/w.pth"), "```\nAssertionError: seven is odd\n```")
    options = world.options(sandbox="docker", download_host=[hosts[0].url])
    results = []
    for body in (b"1234567", b"12345678"):
        hosts[0].answers["/w.pth"] = (200, {"ETag": f'"{len(body)}"'}, body)
        results += [
            each.result for each in try_on(read_text(report), options, ["1.2.0"], Control()).verdict.probes
        ]
    assert results == ["bad", "good"]
