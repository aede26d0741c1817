"""All that can be shown without a GPU."""

import pytest

from support.environments import make_environment, probe_of
from torchbisect.core.errors import Fault
from torchbisect.core.values import Hardware
from torchbisect.sandbox.machine import this_machine
from torchbisect.sandbox.variants import choose_variant

TORCH = """
    __version__ = "9.9"
    def manual_seed(seed): pass
    class Tensor(int):
        __add__ = sum = lambda self, *_: self
        item = int.__int__
    def ones(size, device):
        {kernel}
    import torch.cuda
"""
CUDA = """
    _initialized = True
    is_available = lambda: {available}
    device_count = lambda: 1
    max_memory_allocated = lambda device: 4096
"""


@pytest.fixture
def requests_for(fake_engine, opened, tmp_path):
    def requests_for(gpu, device="cuda"):
        environment = make_environment(tmp_path / "env").but(mounts=(tmp_path / "env",))
        run = opened("docker", base_image="base:1").run(probe_of("", device=device), [environment], gpu)
        assert run.ending == "device" and "no GPU to give" in run.detail
        assert all(each["Image"].startswith("torchbisect-run-gpu:") for each in fake_engine.created)
        sent = [request for each in fake_engine.created for request in each["HostConfig"]["DeviceRequests"]]
        return [{key: value for key, value in request.items() if value} for request in sent]

    return requests_for


def test_one_gpu_is_asked_of_the_runtime_then_by_cdi(requests_for):
    assert requests_for("1") == [
        {"DeviceIDs": ["1"], "Capabilities": [["gpu"]]},
        {"Driver": "cdi", "DeviceIDs": ["nvidia.com/gpu=1"]},
    ]


@pytest.mark.parametrize(
    "info", [{"DiscoveredDevices": [{"Source": "cdi", "ID": "nvidia.com/gpu=0"}]}, {"BuildahVersion": "1.39"}]
)
def test_cdi_comes_first_where_the_engine_has_it(requests_for, fake_engine, info):
    fake_engine.info |= info
    assert requests_for(None) == [
        {"Driver": "cdi", "DeviceIDs": ["nvidia.com/gpu=all"]},
        {"Count": -1, "Capabilities": [["gpu"]]},
    ]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_other_refusals_are_faults_and_only_cuda_gets_a_device(requests_for, fake_engine, device):
    fake_engine.refusal = "no space left on device"
    with pytest.raises(Fault, match="no space left"):
        requests_for("0", device)
    (created,) = fake_engine.created
    assert ("DeviceRequests" in created["HostConfig"]) == (device == "cuda")


@pytest.fixture
def run_with(opened, tmp_path):
    def run_with(available=True, kernel="return Tensor(8)", device="cuda"):
        files = {
            "torch/__init__.py": TORCH.format(kernel=kernel),
            "torch/cuda.py": CUDA.format(available=available),
        }
        probe = probe_of("import os, torch\nprint(os.environ['CUDA_VISIBLE_DEVICES'])", device=device)
        return opened("none").run(probe, [make_environment(tmp_path / "env", files)], "3")

    return run_with


def test_a_working_gpu_is_given_to_the_repro_and_its_peak_recorded(run_with):
    run = run_with()
    assert (run.ending, run.step, run.stdout, run.peak_gpu_memory) == ("exit", 0, "3\n", 4096)


def test_a_cpu_probe_sees_no_gpu(run_with):
    assert run_with(device="cpu").stdout == "\n"


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"available": False}, "torch 9.9 finds no usable GPU"),
        ({"kernel": "raise RuntimeError('no kernel image\\nadvice')"}, "no kernel image"),
        ({"kernel": "import os; os.abort()"}, "the check of it did not finish"),
    ],
)
def test_the_repro_never_runs_where_cuda_does_not_work(run_with, fault, reason):
    run = run_with(**fault)
    assert (run.ending, run.detail, run.stdout) == ("device", f"CUDA does not work here: {reason}.", "")


@pytest.mark.parametrize(
    ("wanted", "driver", "card", "available", "chosen"),
    [
        ("cu126", "580.65.06", "7.5", "cpu cu126 cu128 cu130", "cu126"),
        ("12.8", "580.65.06", "7.5", "cu126 cu128 cu130", "cu128"),
        ("cu130", "550.54.15", "8.0", "cu118 cu126 cu128 cu130", "cu128"),
        ("cu130", "580.65.06", "6.1", "cu126 cu128 cu130", "cu126"),
        ("cu126", "580.65.06", "12.0", "cu126 cu128 cu130", "cu128"),
        ("cu102", "535.0", "8.6", "cu102 cu111 cu113", "cu111"),
        ("cu121", "580.0", "8.9", "cu118 cu126", "cu126"),
        ("cu92", "440.33", "", "cu92 cu101", "cu92"),
        (None, "570.1", "9.0", "cpu rocm7.1 cu126 cu128 cu130", "cu128"),
        ("cu126", "470.82", "7.5", "cpu cu126 cu130", None),
    ],
)
def test_the_variant_is_the_reporters_or_the_nearest_that_runs(wanted, driver, card, available, chosen):
    machine = Hardware(gpus=("card",), driver=driver, compute_capability=card)
    assert choose_variant(wanted, machine, available.split()) == chosen
    assert choose_variant(wanted, Hardware(), available.split()) is None


def test_the_least_card_describes_the_machine(program):
    program("nvidia-smi", "echo 'Big One, 97887, 580.65.06, 12.0'; echo 'Tesla T4, 15360, 580.65.06, 7.5'")
    machine = this_machine()
    assert (machine.gpus, machine.driver) == (("Big One", "Tesla T4"), "580.65.06")
    assert (machine.gpu_memory_mb, machine.compute_capability) == (15360, "7.5")


def test_an_old_or_absent_driver_is_no_error(program):
    assert this_machine().gpus == () and this_machine().architecture
    program("nvidia-smi", 'case "$1" in *compute_cap*) exit 2;; esac; echo "Tesla K80, [N/A], 470.82"')
    machine = this_machine()
    assert (machine.gpus, machine.gpu_memory_mb, machine.compute_capability) == (("Tesla K80",), None, "")
