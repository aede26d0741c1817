"""A new user's machine: the bare base, the default cache in a private home, and a strict umask."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from datetime import date
from pathlib import Path

import pytest

from support.environments import probe_of
from torchbisect.catalog.settings import general_index
from torchbisect.core.probe import Candidate, Source
from torchbisect.session.services import Services

pytestmark = [pytest.mark.engine, pytest.mark.real]

SOMEBODY = 54321
# It runs as the user under test. The build compiles, rewrites a source, and says who and what it found.
AS_THE_USER = """
import json, os, sys, threading
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from support.environments import probe_of
from support.native import Repository
from torchbisect.builder import BuildRequest
from torchbisect.cli.doctor import checks
from torchbisect.options import Options
from torchbisect.core.probe import Candidate
from torchbisect.session.services import Services

Path("pkg.json").write_text(json.dumps({"name": "pkg", "build": {"compiler": "system", "command": ". ./make.sh"}}))
options = Options(sandbox="docker", no_upstream=True, profile=["pkg.json"], **json.loads(sys.argv[1]))
python, day = "{}.{}".format(*sys.version_info), date(2024, 3, 1)
found = {"doctor": {check.name: check.ok for check in checks(options)}["probe"], "builds": []}
with ExitStack() as held:
    services = Services(options, held, fetched=True, stop=threading.Event(), notify=print, note=print)
    found["cache"] = str(services.cache.folder)
    with services.store.hold(Candidate(python=python, sources=(), as_of=day, requirements=["six"])) as made:
        run = services.sandbox.run(probe_of("import os, six; print(os.getuid())"), [made.environment])
    found["probe"] = run.stdout + run.stderr
    repository = Repository("pkg")
    script = '''
        set -e; g++ -c a.cpp; echo >> version.txt; python -c "import torchbisect_setuptools_plugin"
        echo $(id -u) $(stat -c %y a.cpp) > $WHEEL_DIR/pkg-1-py3-none-any.whl
    '''
    for number in "12":
        commit = repository.commit({"make.sh": script, "a.cpp": "int a;", "version.txt": number})
        request = BuildRequest(package="pkg", commit=commit, python=python, era=day)
        with services.builder.wheel(request, repository.git_dir) as wheel:
            found["builds"].append(wheel.read_text())
print(json.dumps(found))
"""


@pytest.mark.parametrize("who", ["root", "ordinary user"])
def test_probes_and_builds_start_and_have_no_privileges(who, options):
    if who == "root" and os.getuid():
        pytest.skip("the tests do not run as root")
    second_user = who != "root" and not os.getuid()
    with tempfile.TemporaryDirectory(dir="/home" if second_user else Path.home()) as home:
        become = []
        if second_user:
            os.chown(home, SOMEBODY, SOMEBODY)
            engine = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://")
            become = ["setpriv", f"--reuid={SOMEBODY}", f"--regid={SOMEBODY}"]
            become += [f"--groups={os.stat(engine).st_gid}"]
            # The tests' own Python may lie in root's home. Containers inherit nothing of this.
            become += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        variables = {
            name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "BISECT_CACHE"))
        }
        given = json.dumps({"base_image": options.base_image, "index_url": general_index(options)})
        done = subprocess.run(
            [*become, sys.executable, "-B", "-c", AS_THE_USER, given],
            env=variables | {"HOME": home, "PYTHONPATH": str(Path(__file__).parent.parent)},
            cwd=home,
            umask=0o077,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        found = json.loads(done.stdout)
        assert found["cache"] == f"{home}/.cache/torchbisect"
        assert Path(found["cache"]).stat().st_mode & 0o077 == 0
    user = SOMEBODY if second_user else os.getuid() or 65534
    first, second = found["builds"]
    assert (found["doctor"], found["probe"], first.split()[0]) == (True, f"{user}\n", str(user))
    assert second == first, "a file that did not change was written again"


def test_inductor_compiles_in_the_shipped_image(options, stop, tmp_path):
    """Set BISECT_CACHE_DIR to keep torch between runs."""
    options = options.but(sandbox="docker", cache_dir=Path(os.environ.get("BISECT_CACHE_DIR", tmp_path)))
    candidate = Candidate(
        python="3.11", sources=(Source(package="torch", version="2.15.0"),), as_of=date(2026, 11, 15)
    )
    script = """
        import glob, tempfile, torch
        print(torch.compile(lambda x: x.relu() * 2)(torch.tensor([-1.0, 3.0])).tolist())
        print(bool(glob.glob(tempfile.gettempdir() + "/torchinductor_*/precompiled_headers/*.gch")))
    """
    with ExitStack() as held:
        services = Services(options, held, fetched=True, stop=stop, notify=print, note=print)
        environment = held.enter_context(services.store.hold(candidate)).environment
        run = services.sandbox.run(probe_of(script, timeout=600), [environment])
    # Precompiled headers are what Inductor needs openssl for.
    assert run.stdout == "[0.0, 6.0]\nTrue\n", run.stderr
