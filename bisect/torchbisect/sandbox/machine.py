"""What this machine is, for choosing wheels and for saying how it differs from the reporter's."""

import csv
import platform
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from torchbisect.core.values import Hardware


def this_machine() -> Hardware:
    machine = Hardware(os=_os(), architecture=platform.machine(), cpu=_cpu())
    # Drivers before 510 refuse the whole query if it asks for the compute capability.
    cards = _cards("name,memory.total,driver_version,compute_cap") or _cards(
        "name,memory.total,driver_version"
    )
    if not cards:
        return machine
    # A probe may land on any card, so the least of them counts.
    capabilities = [card[3] for card in cards if len(card) > 3 and re.fullmatch(r"\d+\.\d", card[3])]
    return machine.but(
        gpus=tuple(card[0] for card in cards),
        gpu_memory_mb=min((int(card[1]) for card in cards if card[1].isdecimal()), default=None),
        driver=cards[0][2],
        compute_capability=min(capabilities, key=float, default=""),
    )


def cpu_flags() -> list[str]:
    """The processor's model and instruction sets, on which code compiled with `-march=native` depends."""
    text = Path("/proc/cpuinfo").read_text()
    return sorted(set(re.findall(r"^(?:model name|flags|CPU part|Features)\s*: (.+)", text, re.MULTILINE)))


def _os() -> str:
    with suppress(OSError):
        return f"{platform.system()} ({platform.freedesktop_os_release()['PRETTY_NAME']})"
    return platform.system()


def _cpu() -> str:
    with suppress(OSError):
        if model := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return re.sub(r"\((?:R|TM)\)|@ ", "", model[1])
    return ""


def _cards(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [row for row in csv.reader(listing.splitlines(), skipinitialspace=True) if len(row) >= 3]
