from contextlib import ExitStack

from support.repos import Repo, submodule
from torchbisect.builder.grafts.sources import Sources
from torchbisect.builder.grafts.third_party import ThirdPartyHeaders, wanted
from torchbisect.builder.grafts.wheel import reported_flags
from torchbisect.cache.cache import Cache
from torchbisect.history import open_history
from torchbisect.profiles import Profiles

TORCH = Profiles()["torch"]


def test_headers_that_the_wheel_lacks_come_from_the_submodules_pinned_commit(tmp_path):
    fmt, repo = Repo(tmp_path / "fmt.git"), Repo(tmp_path / "torch.git")
    pinned, _ = fmt.commits([({"include/fmt/format.h": text}, text) for text in ("pinned", "later")])
    commit = repo.commit(
        {
            ".gitmodules": '[submodule "fmt"]\npath = third_party/fmt\nurl = ../fmt.git\n',
            "third_party/fmt": submodule(pinned),
            "c10/a.cpp": "#include <c10/a.h>\n",
            "c10/a.h": "#include <fmt/format.h>\n",
        }
    )
    cache, wheel = Cache(tmp_path / "cache"), tmp_path / "wheel"
    with open_history(TORCH, str(repo.path), cache, upstream=False) as history, ExitStack() as held:
        sources = Sources(history.repository, TORCH.graft, commit)
        names = sources.included_names(sources.included(["c10/a.cpp"]), {})
        (project,) = wanted(names, wheel, TORCH.graft)
        folder = ThirdPartyHeaders(cache, upstream=False).hold(project, sources, held)
        assert (folder / project.folder / "fmt/format.h").read_text() == "pinned"
    (wheel / "torch/include/fmt").mkdir(parents=True)
    (wheel / "torch/include/fmt/format.h").touch()
    assert wanted(names, wheel, TORCH.graft) == []


def test_the_language_level_is_read_from_a_compile_feature(tmp_path):
    (tmp_path / "torch/share/cmake/Torch").mkdir(parents=True)
    (tmp_path / "torch/share/cmake/Torch/TorchConfig.cmake").write_text(
        "INTERFACE_COMPILE_FEATURES cxx_std_20"
    )
    assert reported_flags(tmp_path, TORCH.graft) == ["-std=gnu++20"]
