import os
import signal

from support.environments import make_environment, probe_of

GRANDPARENT = "import os\nprint(open(f'/proc/{os.getppid()}/stat').read().rpartition(')')[2].split()[1])"


def test_probes_share_one_server_which_is_replaced_if_it_dies_and_ends_with_the_sandbox(opened, tmp_path):
    sandbox, environments = opened("none"), [make_environment(tmp_path / "env")]
    first, second = (int(sandbox.run(probe_of(GRANDPARENT), environments).stdout) for _ in range(2))
    assert first == second != os.getpid()
    os.kill(first, signal.SIGKILL)
    os.waitid(os.P_PID, first, os.WEXITED | os.WNOWAIT)
    third = int(sandbox.run(probe_of(GRANDPARENT), environments).stdout)
    sandbox.close()
    assert third != first and not os.path.exists(f"/proc/{third}")
