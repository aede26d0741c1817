"""What one search costs: python benchmarks/footprint.py REPORT --cache-dir=FOLDER [FLAGS OF bisect run]

Give it an empty folder to measure a cold search. Bytes written are the kernel's count for the `bisect` process and
its children, such as git. That count leaves out containers, and stays at zero on a tmpfs.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from torchbisect.cache.inventory import scan

POLL_SECONDS = 0.2


def allocated(folder: Path) -> int:
    """As `du` counts it: hard links once, and holes not at all."""
    return sum({status.st_ino: status.st_blocks * 512 for _, status in scan(folder)}.values())


def used(folder: Path) -> int:
    disk = os.statvfs(folder)
    return (disk.f_blocks - disk.f_bfree) * disk.f_frsize


def peak_memory(pid: int) -> int:
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--cache-dir", type=Path, required=True)
    cache = parser.parse_known_args()[0].cache_dir
    cache.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "torchbisect", "run", *sys.argv[1:], "--json"]
    start, before, memory, growth = time.monotonic(), used(cache), 0, 0
    with tempfile.TemporaryFile() as output, subprocess.Popen(command, stdout=output) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            memory, growth = max(memory, peak_memory(process.pid)), max(growth, used(cache) - before)
            time.sleep(POLL_SECONDS)
        seconds = time.monotonic() - start
        if os.waitstatus_to_exitcode(ended[1]) not in (0, 1):
            sys.exit("The search failed.")
        output.seek(0)
        verdict = json.load(output)
    rows = {
        "Status": verdict["status"],
        "Findings": "; ".join(
            " ".join(
                [each["package"], each["change"], *filter(None, each["releases"] or each["between"] or ())]
            )
            for each in verdict["findings"]
        ),
        "Seconds": f"{seconds:.0f}",
        "Probes": len(verdict["probes"]),
        "Written": f"{ended[2].ru_oublock * 512 / 1e9:.2f} GB",
        "Held at the end": f"{allocated(cache) / 1e9:.2f} GB",
        "Most that the whole disk grew": f"{growth / 1e9:.2f} GB",
        "Peak memory of the `bisect` process": f"{memory / 1e6:.0f} MB",
    }
    print("| Measure | Value |\n|---|---|")
    print("\n".join(f"| {name} | {value} |" for name, value in rows.items()))


if __name__ == "__main__":
    main()
