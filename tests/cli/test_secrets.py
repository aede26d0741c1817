"""Planted secrets reach no output and no file of the cache, and masking changes no answer."""

import json
import random
import shutil
import string
from datetime import date

import pytest

from support.index import TorchIndex, make_wheel, serve
from support.toy import FAILS, PYTHON, SCRIPT, WORKS, claims, day_of, report_of
from torchbisect.cache.cache import Cache
from torchbisect.cache.journal import FORMAT, Journal, JournalEntry
from torchbisect.catalog.indexes import Catalog
from torchbisect.core.masking import Secrets, hiding, mask, masked
from torchbisect.core.probe import Candidate, Run
from torchbisect.core.values import Raised
from torchbisect.engine import Control
from torchbisect.environments.uv import Uv
from torchbisect.options import command_line, parse_options
from torchbisect.profiles import Profiles
from torchbisect.verdict import Finding, Verdict

PLANTED = "planted"
TWO = {"1.1.0": 10, "1.2.0": 20}
RANGE = ("--package=toylib", "--good=1.1.0", "--bad=1.2.0", "--until=releases")


def files_with_secrets(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in found if PLANTED.encode() in path.read_bytes()]


def locked(site, address):
    site.login = "me:planted@index"
    return address.replace("//", "//me:planted%40index@")


def test_nothing_that_a_search_shows_or_stores_holds_a_secret(world, bisect, monkeypatch):
    fails = FAILS.replace("parts", "parts for {__import__('os').environ['ACCOUNT']}")
    world.library(
        core=lambda commit: fails if commit >= 13 else WORKS, releases=TWO, requires=lambda _: ["helper"]
    )
    world.module("helper", "1", 3)
    world.file("app/check.py", f"import os\nprint(os.environ['ACCOUNT'], open('.env').read())\n{SCRIPT}")
    world.file("app/requirements.txt", "toylib\ngit+https://me:planted-in-file@example.invalid/a.git\n")
    world.file("app/.env", "API_KEY=planted-in-dotenv\n").chmod(0o600)
    flags = [
        "--project=app",
        "--cmd=python check.py",
        "--env=ACCOUNT=planted-variable",
        "--env=OMP_NUM_THREADS=1",
    ]
    flags.append(f"--index-url={locked(world.index, world.index.url)}")

    code, out, err = bisect("run", *flags, *RANGE, "--json")
    first = json.loads(out)
    assert code == 0 and PLANTED not in out + err
    assert first["findings"][0]["releases"] == ["1.1.0", "1.2.0"] and "parts for ***" in first["matched"]
    assert "'--env=ACCOUNT=***' --env=OMP_NUM_THREADS=1" in first["command"]

    # A warm cache asks the index nothing, and replays the same runs.
    (journal,) = (world.cache_dir / "v1/journals").iterdir()
    before = len(world.index.requests), journal.read_text()
    again = json.loads(bisect("run", *flags, *RANGE, "--json")[1])
    assert again | {"probes": []} == first | {"probes": []}
    assert (len(world.index.requests), journal.read_text()) == before

    shutil.rmtree(world.cache_dir / "v1/wheels")
    _, out, err = bisect("try", *flags, "--on=toylib==1.2.0", "--fresh")
    assert "*** API_KEY=***" in out and PLANTED not in out + err

    copies = files_with_secrets(world.cache_dir)
    assert {path.name for path in copies} == {".env", "requirements.txt"}
    assert (world.cache_dir / "v1/inputs").stat().st_mode & 0o077 == 0
    assert all(path.stat().st_mode & 0o077 == 0 for path in copies if path.name == ".env")


def test_all_that_a_program_is_handed_is_masked(world):
    world.library(broken=range(13, 40), releases=TWO)
    handed = []
    control = Control(on_progress=handed.append, notify=handed.append, on_entry=handed.append)
    script = "import os, toylib\ntry:\n    toylib.halve(7)\nexcept ValueError:\n    raise KeyError(os.environ['A'])\n"
    text = report_of(script, "```\nKeyError: 'planted-variable'\n```")
    outcome = world.outcome(text, control, env=["A=planted-variable"], until="releases")
    assert claims(outcome.verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert outcome.entries and PLANTED not in repr((handed, outcome))


@pytest.mark.parametrize(
    "words",
    [
        ["run", "report.md", "--env=1A=planted"],
        ["run", "report.md", "--env=planted-token"],
        ["run", "report.md", "--env", "A=1", "B=planted"],
        ["run", "report.md", "--with=a @ https://me:planted@example.invalid/a.whl"],
        ["run", "report.md", "--index-url=ftp://me:planted@example.invalid"],
        ["extract", "leaky.md"],
        ["extract", "leaky.md", "--json"],
        ["extract", "exports.md"],
        ["sweep", "backlog", "--json"],
    ],
)
def test_messages_and_other_commands_are_masked(world, bisect, monkeypatch, words):
    monkeypatch.setenv("SERVICE_TOKEN", "planted-in-process")
    world.file(
        "leaky.md",
        report_of(f"{SCRIPT}print('https://example.invalid/a?token=planted', 'planted-in-process')\n"),
    )
    world.file(
        "exports.md", report_of() + "\n```bash\nexport API_KEY=planted-in-report\npython repro.py\n```\n"
    )
    world.file("backlog/a.md", "# It fails with planted-in-process\n")
    _, out, err = bisect(*words)
    assert "***" in out + err and PLANTED not in out + err


def test_a_command_that_still_has_a_mask_in_it_says_what_to_supply(bisect):
    for flag in ("--env=HF_TOKEN=***", "--index-url=http://***@127.0.0.1:1/simple"):
        code, _, err = bisect("run", "report.md", flag)
        assert code == 2 and "put the real value in its place" in err


def catalog_of(world, **options):
    return Catalog(world.options(**options), Profiles(()), Cache(world.cache_dir), print)


def test_a_package_s_own_index_keeps_its_password_out_of_memos(world):
    with serve(TorchIndex()) as index:
        index.file_host = ""
        index.add("whl", "cpu", make_wheel("torch", "2.9.0+cpu", {"torch/a.py": "A"}, day_of(0)))
        address = locked(index, f"{index.host}/whl")
        catalog_of(world, release_index_url=address).releases("torch", "cpu")
        asked = len(index.requests)
        warm = catalog_of(world, release_index_url=address)
        wheel = warm.releases("torch", "cpu")[0].wheel_for(PYTHON)
        assert len(index.requests) == asked
        assert warm.contents.files(wheel, ["torch/a.py"]) == {"torch/a.py": "A"}
    assert files_with_secrets(world.cache_dir) == []


def test_a_page_with_signed_links_is_used_and_not_stored(world):
    world.module("toylib", "1.0", 0)
    world.index.query = "?X-Amz-Signature=planted"
    for _ in range(2):
        assert catalog_of(world).releases("toylib", "cpu")[0].wheels[0].url.endswith("=planted")
    assert files_with_secrets(world.cache_dir) == []


def test_passwords_that_an_earlier_release_stored_are_removed(world):
    catalog_of(world)
    world.file("cache/v1/memos/pages/a", '{"url": "https://me:planted@example.invalid/a.whl"}')
    world.file("cache/v1/memos/resolutions/b.checked", '0\n{"url": "https://planted@example.invalid/a.whl"}')
    clean = world.file("cache/v1/memos/pages/c", '{"url": "https://example.invalid/a.whl#sha256=0"}')
    catalog_of(world)
    assert files_with_secrets(world.cache_dir) == [] and clean.exists()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:p@ss@host/a", "https://***@host/a"),
        ("https://me:p/ss@host/a", "https://***@host/a"),
        ("git+https://token@host/a.git@main", "git+https://***@host/a.git@main"),
        ("See https://host/a?v=1&private_token=a.b-c&x=2.", "See https://host/a?v=1&private_token=***&x=2."),
        (f"Bearer hf_{'a' * 34}.", "Bearer ***."),
        ("ssh://git@host/a.git", None),
        ("https://host:8080/a.git@main", None),
        ("https://host?mail=a@b.c", None),
        ('["https://host", "a@b"]', None),
    ],
)
def test_secrets_are_known_by_their_shape(text, shown):
    assert mask(text) == mask(mask(text)) == (shown or text)


def test_plain_settings_versions_and_hashes_are_left_alone():
    plain = [
        "OMP_NUM_THREADS=1",
        "TORCH_LOGS=graph_breaks",
        "TOKENIZERS_PARALLELISM=false",
        "BACKEND=inductor",
    ]
    assert "*" not in command_line(["run"], parse_options({"env": plain}))
    text = "graph_breaks is false in inductor 1.12345.1, at ab12345c, after regressions"
    finding = Finding(package="toylib", change="regression", commit="ab12345c", notes=(text,))
    verdict = Verdict(status="found", findings=(finding,))
    with hiding(Secrets([*plain, "PASSWORD=12345", "A=regression", "B=toylib", "C=found"])):
        assert masked(verdict) == verdict
        assert mask("it is 12345.") == "it is ***."


def test_a_secret_that_was_cut_short_is_masked():
    with hiding(Secrets(["KEY=planted-and-rather-long"])):
        assert mask("refused planted-and-ra…") == "refused ***…"


def entry_of(text):
    candidate = Candidate(python="3.11", sources=(), as_of=date(2024, 1, 1))
    run = Run(stdout=text, raised=(Raised(type="KeyError", message=text),))
    return JournalEntry(format=FORMAT, key="key", machine="here", candidate=candidate, timeout=1, run=run)


def replayed(entry, tmp_path):
    return Journal(tmp_path / "none", [entry.line()]).find("key", "here", 1, anywhere=False)


def test_a_journalled_run_comes_back_exactly_whatever_the_secret(tmp_path):
    chance = random.Random(0)
    for _ in range(60):
        value = "".join(chance.choices(string.printable + "é", k=chance.randrange(12))).join((PLANTED, "x"))
        entry = entry_of(f"{value} and {value!r} and {json.dumps(value)}")
        with hiding(Secrets([f"A={value}"])):
            assert PLANTED not in entry.line()
            assert replayed(entry, tmp_path) == entry


def test_a_run_with_a_secret_that_cannot_be_put_back_is_not_replayed(tmp_path):
    entry = entry_of("https://me:planted@example.invalid")
    assert PLANTED not in entry.line() and replayed(entry, tmp_path) is None


def test_a_resolution_with_a_direct_address_keeps_its_password_out_of_the_cache(world):
    world.module("helper", "1", 0)
    host = locked(world.index, world.index.host)
    uv, wanted = (
        Uv(Cache(world.cache_dir), f"{host}/simple"),
        [f"helper @ {host}/files/helper-1-py3-none-any.whl"],
    )
    first = uv.resolve(wanted, python=PYTHON, as_of=day_of(1))
    asked = len(world.index.requests)
    assert uv.resolve(wanted, python=PYTHON, as_of=day_of(1)) == first and len(world.index.requests) == asked
    assert first.wheels[0].version == "1" and files_with_secrets(world.cache_dir) == []


@pytest.mark.engine
def test_a_container_can_read_a_private_file_of_the_checkout(world, bisect):
    world.library(releases=TWO)
    world.file("app/.env", "API_KEY=planted-in-dotenv\n").chmod(0o600)
    flags = ("--project=app", "--cmd=cat .env", "--on=toylib==1.2.0")
    assert "API_KEY=***" in bisect("try", *flags, sandbox="docker")[1]
    assert (world.cache_dir / "v1/inputs").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "given",
    [
        {"env": ["TORCH_SERVE_CREDS=admin:s3cr3t-value"]},
        {"env": ["CUDA_LICENSE=s3cr3t-value"]},
        {"cmd": "SECRET_KEY_BASE=s3cr3t-value python check.py"},
        {"cmd": "python check.py -H 'Authorization: Bearer s3cr3t-value'"},
    ],
)
def test_a_secret_is_known_by_any_word_of_its_name_or_by_its_header(given):
    line = command_line(["run", "report.md"], parse_options(given))
    assert "***" in line and "s3cr3t" not in line
