import json
import shlex
import signal
import subprocess
import sys

import pexpect
import pytest

SANDBOXES = ["none", pytest.param("docker", marks=pytest.mark.engine)]
PROMPT = r"\(bisect\) \$ "


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_the_verdicts_command_opens_a_shell_in_which_pdb_works(world, bisect, sandbox):
    world.library(broken=range(13, 40))
    out = bisect("run", "report.md", "--good=1.1.0", "--only-range", "--until=releases", "--json")[1]
    good, bad = json.loads(out)["findings"][0]["shells"]
    assert "--on=toylib==1.1.0" in good
    words = ["-m", "torchbisect", *shlex.split(bad)[1:], *world.flags(sandbox)]
    shell = pexpect.spawn(
        sys.executable,
        words,
        encoding="utf-8",
        timeout=60,
        dimensions=(33, 101),
        # Tests started as a background job inherit an ignored Ctrl-C, which a user's terminal does not.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    for awaited, typed in (
        (r"`python repro.py`[\s\S]*" + PROMPT, "python -m pdb -c continue repro.py\r"),
        (r"cannot split 7[\s\S]*\(Pdb\)", "p number * 6\r"),
        (r"42\s+\S*\(Pdb\)", "import os; os._exit(0)\r"),
        (PROMPT, "stty size; python -c 'import time; print(5 * 5, flush=True); time.sleep(99)'\r"),
        (r"33 101\s+25", "\x03"),
        (r"KeyboardInterrupt[\s\S]*" + PROMPT, "exit 3\r"),
    ):
        shell.expect(awaited)
        shell.send(typed)
    shell.expect(pexpect.EOF)
    assert shell.wait() == 3
    assert not list(world.cache_dir.glob("v1/scratch/*"))


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_piped_commands_run_and_the_shell_ends_with_them(world, sandbox):
    world.library()
    script = world.file("bug.py", "import toylib\nprint(toylib.halve(int(open('number.txt').read())))\n")
    world.file("number.txt", "9")
    command = [sys.executable, "-m", "torchbisect", "shell", script, "--on=1.1.0", *world.flags(sandbox)]
    done = subprocess.run(command, input="python repro.py\n", capture_output=True, text=True, timeout=120)
    assert (done.returncode, "4.5" in done.stdout) == (0, True)
