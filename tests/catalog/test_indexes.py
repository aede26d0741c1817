import platform
import socket
import threading
from contextlib import ExitStack

import pytest

from support.index import TorchIndex, make_wheel, serve
from support.toy import PYTHON, day_of
from torchbisect.cache.cache import Cache
from torchbisect.catalog.http import fetch, open_session
from torchbisect.catalog.indexes import Catalog
from torchbisect.catalog.settings import general_index
from torchbisect.catalog.tags import PYTHONS, best_fit, choosing_for, other_glibc
from torchbisect.core.errors import Fault
from torchbisect.environments.uv import UNDATED, Uv
from torchbisect.options import Options, with_environment
from torchbisect.profiles import Profiles
from torchbisect.session.services import Services


@pytest.fixture
def torch_index():
    with serve(TorchIndex()) as index:
        yield index


def catalog_of(world, notes=None, **options):
    options = world.options(**options)
    return Catalog(
        options,
        Profiles(options.profile),
        Cache(world.cache_dir),
        (notes if notes is not None else []).append,
    )


def versions(releases):
    return [release.version for release in releases]


def test_own_wheels_come_first_and_take_their_dates_from_the_general_index(world, torch_index):
    for version, day in (("2.9.0", 1), ("2.10.0", 2), ("2.8.0", 0)):
        world.module("torch", version, day)
    for version in ("2.10.0+cpu", "2.9.0+cpu"):
        torch_index.add("whl", "cpu", make_wheel("torch", version, {}, day_of(99)))
    torch_index.add("whl", "cu126", make_wheel("torch", "2.9.0+cu126", {}, day_of(99)))
    for version in ("2.10.0+cpu", "2.11.0+cpu"):
        torch_index.add("whl/test", "cpu", make_wheel("torch", version, {}, day_of(99)))
    catalog = catalog_of(world, release_index_url=f"{torch_index.host}/whl")
    releases = catalog.releases("torch", "cpu")
    assert [(each.version, each.candidate) for each in releases] == [
        ("2.8.0", False),
        ("2.9.0", False),
        ("2.10.0", False),
        ("2.11.0", True),
    ]
    assert releases[1].day == day_of(1)
    hosts = [each.wheel_for(PYTHON).url.partition("/whl")[0].partition("/files")[0] for each in releases]
    assert hosts == [world.index.host, torch_index.file_host, torch_index.file_host, torch_index.host]
    assert catalog.variants("torch", "2.9.0") == {"cu126"}
    assert catalog.find("torch", "2.9+cu126", "cu126").wheel_for(PYTHON).variant == "cu126"


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_a_profiles_index_that_is_down_gives_way_to_the_general_one_with_one_note(world):
    world.library()
    down = closed_port()
    profile = world.file(
        "toylib.yaml", f"name: toylib\nrelease_index: {down}/whl\nnightly_index: {down}/whl/nightly\n"
    )
    notes = []
    assert len(catalog_of(world, notes, profile=[profile]).releases("toylib", "cpu")) == 5
    assert notes == [f"{down}/whl cannot be reached, so wheels come from the general index."]


def test_no_upstream_leaves_a_profiles_index_alone(world, torch_index):
    world.library()
    profile = world.file("toylib.yaml", f"name: toylib\nrelease_index: {torch_index.host}/whl\n")
    assert catalog_of(world, profile=[profile], no_upstream=True).releases("toylib", "cpu")
    assert torch_index.requests == []


def test_a_flagged_index_that_is_down_is_an_error_without_its_password(world):
    world.library()
    with pytest.raises(Fault, match="cannot be reached") as caught:
        catalog_of(world, release_index_url=closed_port().replace("//", "//me:secret@")).releases(
            "toylib", "cpu"
        )
    assert "secret" not in str(caught.value)


def test_an_index_that_stalls_or_stumbles_is_retried(world, monkeypatch):
    monkeypatch.setattr("torchbisect.catalog.http.TIMEOUT", (4.0, 1.5))
    world.library()
    for fault in ("stall", "error", "cut"):
        world.index.fail("/simple/toylib", fault)
    assert len(catalog_of(world).releases("toylib", "cpu")) == 5


@pytest.mark.parametrize("kept", [True, False])
def test_unlisted_nightlies_are_asked_for_directly(world, torch_index, kept):
    torch_index.keeps_unlisted = kept
    world.module("torch", "2.5.0", 30)
    days = [day for day in range(80) if day != 5]
    for day in days:
        version = f"2.{5 + (day > 8)}.0.dev{day_of(day):%Y%m%d}+cpu"
        torch_index.add("whl/nightly", "cpu", make_wheel("torch", version, {}, day_of(day)))
    torch_index.add("whl/nightly", "cpu", make_wheel("torch", "2.4.0a0+01da85b", {}, day_of(0)))
    catalog = catalog_of(world, nightly_index_url=f"{torch_index.host}/whl/nightly")
    assert len(catalog.nightlies("torch", "cpu")) == 60
    found = catalog.nightlies_since("torch", "cpu", day_of(0), day_of(79), PYTHON)
    assert [each.day for each in found] == [day_of(day) for day in (days if kept else days[-60:])]


def native(python=PYTHON, system=None):
    system = system or f"manylinux_2_17_{platform.machine()}"
    return "cp{0}-cp{0}-{1}".format(python.replace(".", ""), system)


def nightly(day, variant, tag):
    return make_wheel("torch", f"2.6.0.dev{day_of(day):%Y%m%d}+{variant}", {}, day_of(day), tag=tag)


def test_other_platforms_wheels_do_not_displace_the_general_indexs(world, torch_index):
    for version, system in (("1.13.0", "macosx_11_0_arm64"), ("2.0.0", "manylinux2014_s390x")):
        world.module("torch", version, 0, tag=native())
        torch_index.add("whl", "", make_wheel("torch", version, {}, day_of(0), tag=native(system=system)))
    torch_index.add("whl", "cu128", make_wheel("torch", "2.7.0+cu128", {}, day_of(9), tag=native()))
    releases = catalog_of(world, release_index_url=f"{torch_index.host}/whl").releases("torch", "cu128")
    assert versions(each for each in releases if each.pythons) == ["1.13.0", "2.0.0", "2.7.0"]


def test_an_unlisted_nightly_is_found_on_the_pages_host_and_for_a_python_since_dropped(world, torch_index):
    old = nightly(0, "cpu", native("3.10"))
    torch_index.before_file_host.add(old.filename)
    for upload in (old, *(nightly(day, "cpu", native("3.12")) for day in range(1, 61))):
        torch_index.add("whl/nightly", "cpu", upload)
    catalog = catalog_of(world, nightly_index_url=f"{torch_index.host}/whl/nightly")
    wheel = catalog.find("torch", old.version, "cpu", "3.10").wheel_for("3.10")
    assert wheel.url == f"{torch_index.host}/whl/nightly/cpu/{old.filename.replace('+', '%2B')}"
    assert catalog.nightlies_since("torch", "cpu", day_of(0), day_of(60), "3.10")[0].day == day_of(0)


def test_variants_whose_nightlies_have_ended_are_not_current(world, torch_index):
    for variant, day in (("cpu", 30), ("cu126", 30), ("cu130", 27), ("cu128", 10)):
        torch_index.add("whl/nightly", variant, nightly(day, variant, native()))
    torch_index.add("whl/nightly", "cu128", nightly(30, "cu128", native(system="win_amd64")))
    catalog = catalog_of(world, nightly_index_url=f"{torch_index.host}/whl/nightly")
    assert catalog.nightly_variants("torch") == {"cu126", "cu130"}
    assert catalog_of(world).nightly_variants("torch") == set()


def test_nightlies_go_by_date_and_not_by_version(world):
    for version, day in (
        ("0.5.0.dev20240103", 2),
        ("0.4.7", 3),
        ("0.4.9.dev20240105", 4),
        ("0.4rc0", 0),
        ("0.5.0.post2", 9),
    ):
        world.module("lib", version, day)
    catalog = catalog_of(world)
    assert versions(catalog.nightlies("lib", "cpu")) == ["0.5.0.dev20240103", "0.4.9.dev20240105"]
    assert versions(catalog.releases("lib", "cpu")) == ["0.4.7", "0.5.0.post2"]
    assert catalog.find("lib", "0.5", "cpu").version == "0.5.0.post2"


@pytest.mark.parametrize("ranges", [True, False])
def test_one_file_is_read_out_of_a_remote_wheel(world, ranges):
    world.index.ranges = ranges
    world.index.add(
        make_wheel(
            "lib",
            "1.0",
            {"lib/a.py": "A = 1\n", "lib/big.so": "x" * 3_000_000},
            day_of(0),
            requires=["dep (==2)"],
        )
    )
    catalog = catalog_of(world)
    wheel = catalog.find("lib", "1.0", "cpu").wheel_for(PYTHON)
    assert catalog.contents.files(wheel, ["lib/a.py", "lib/gone.py"]) == {"lib/a.py": "A = 1\n"}
    assert (world.index.bytes_sent < 500_000) == ranges
    assert list(map(str, catalog.contents.requirements(wheel, PYTHON))) == ["dep==2"]


def test_the_abi_and_build_tags_count():
    names = [
        "a-1-cp313-cp313t-any.whl",
        "a-1-cp312-none-win_amd64.whl",
        "a-1-py3-none-any.whl",
        "a-1-2-py3-none-any.whl",
        "junk",
    ]
    assert best_fit(names, "3.13") == "a-1-2-py3-none-any.whl"
    assert best_fit(names[:2], "3.13") is None


def test_the_general_index_follows_the_users_settings(tmp_path, monkeypatch):
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL", "UV_CONFIG_FILE", "PIP_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    files = {
        "pip/pip.conf": "[global]\nindex-url = http://pip.test/s\n",
        "uv/uv.toml": '[[index]]\nurl = "http://uv.test/s"\ndefault = true\n',
    }
    for path, text in files.items():
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_text(text)
        assert general_index(Options()) == f"http://{path.partition('/')[0]}.test/s/"
    monkeypatch.setenv("PIP_INDEX_URL", "http://variable.test/s")
    assert general_index(Options()) == "http://variable.test/s/"
    assert general_index(Options(index_url="http://flag.test/s/")) == "http://flag.test/s/"


def test_python_3_15_has_wheels():
    assert "3.15" in PYTHONS
    assert best_fit(
        [f"a-1-cp3{minor}-cp3{minor}-linux_{platform.machine()}.whl" for minor in (14, 15)], "3.15"
    )


@pytest.mark.parametrize(("glibc", "fitting"), [(17, "1"), (28, "2"), (40, "3")])
def test_wheels_are_chosen_for_the_glibc_of_the_container(world, glibc, fitting):
    for version, tag in (("1", "manylinux2014"), ("2", "manylinux_2_28"), ("3", "manylinux_2_40")):
        world.module("helper", version, 0, tag=f"py3-none-{tag}_{platform.machine()}")
    catalog = catalog_of(world)
    uv = Uv(catalog.cache, catalog.index_url)

    def chosen():
        listed = [each.version for each in catalog.releases("helper", "cpu") if each.pythons]
        return listed[-1], uv.resolve(["helper"], python=PYTHON, as_of=day_of(1)).wheels[0].version

    for_the_host = chosen()
    with choosing_for(glibc):
        assert chosen() == (fitting, fitting)
    assert chosen() == for_the_host


@pytest.mark.engine
def test_the_glibc_of_the_container_is_found_out(world, monkeypatch):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.99"))
    options = with_environment(world.options(sandbox="docker"))
    with ExitStack() as held:
        services = Services(options, held, fetched=False, stop=threading.Event(), notify=print, note=print)
        assert services.sandbox.kind == "docker" and 17 <= other_glibc() < 99
    assert other_glibc() is None


def test_a_file_host_that_is_down_gives_way_to_the_host_of_the_pages(world, torch_index):
    torch_index.file_host = closed_port()
    upload = make_wheel("torch", "2.9.0+cpu", {}, day_of(0))
    torch_index.add("whl", "cpu", upload)
    (release,) = catalog_of(world, release_index_url=f"{torch_index.host}/whl").releases("torch", "cpu")
    url = release.wheels[0].url
    with open_session() as session:
        assert url.startswith(torch_index.file_host) and fetch(session, url).content == upload.data
        # The file may be on the silent host alone, so it is not taken to be gone.
        torch_index.files.clear()
        with pytest.raises(Fault, match="no connection"):
            fetch(session, url)


def test_a_file_host_that_stumbles_is_asked_again(world, torch_index):
    upload = make_wheel("torch", "2.9.0+cpu", {}, day_of(0))
    torch_index.add("whl", "cpu", upload)
    (release,) = catalog_of(world, release_index_url=f"{torch_index.host}/whl").releases("torch", "cpu")
    torch_index.fail(r"\.whl$", "error", times=4)
    with open_session() as session:
        response = fetch(session, release.wheels[0].url)
    assert response.url.startswith(torch_index.file_host) and response.content == upload.data


def test_undated_dependencies_of_any_probe_are_mentioned(world):
    world.index.dated = False
    world.library(
        broken=range(13, 40), releases={"1.1.0": 10, "1.2.0": 20}, requires=lambda at: ["helper"] * (at < 13)
    )
    world.module("helper", "1", 3)
    verdict = world.run(until="releases")
    assert dict(zip(verdict.notes, verdict.note_codes, strict=True))[UNDATED] == "resolution"
