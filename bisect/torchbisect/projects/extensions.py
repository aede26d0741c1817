"""A checkout's compiled extensions, built once for each version that they are compiled against."""

import os
import shlex
import shutil
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from torchbisect.builder.entry_point import CALL_BACKEND
from torchbisect.builder.logs import SetUpFault, why_it_failed
from torchbisect.builder.runners import BuildJob
from torchbisect.builder.toolchain import parallel_jobs
from torchbisect.cache.cache import remove_tree
from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Candidate, Environment, Input, Probe
from torchbisect.core.values import digest
from torchbisect.projects.requirements import name_in
from torchbisect.sandbox.job import EXECUTABLE_STACK, SYSTEM_PATH
from torchbisect.session.services import Services

_FAILURE = "failure.txt"


def with_extensions(probe: Probe, services: Services, held: ExitStack) -> tuple[Probe, str]:
    """The probe with the built files laid over its checkout, and a sentence if there are none.

    It runs either way: most tests may not need them, and those that do then fail as they would in CI.
    """
    checkout, step = next((each for each in probe.inputs if each.build), None), probe.steps[-1]
    if not checkout or not checkout.build or step.candidate.installed:
        return probe, ""
    candidate = _to_build_in(step.candidate, checkout.build.requires)
    name = " + ".join(f"{each.package} {each.version}" for each in candidate.sources)
    try:
        plan = services.planner.plan(candidate)
    except Unavailable as error:
        return probe, f"The project's extensions were not built for {name}. {error}"
    against = {*map(name_in, checkout.build.requires), *services.profiles.known, *checkout.build.imports}
    wheels = sorted(each.identity for each in plan.wheels if each.name in against)
    system = services.sandbox.kind, services.builder.runner.system
    entry = f"extensions/{digest(checkout, candidate.python, wheels, plan.changes, system, step.variables)}"

    def make(folder: Path) -> None:
        services.notify(f"Building the project's extensions for {name}.")
        with services.store.hold(candidate, full=probe.device != "cpu") as made:
            _build(checkout, made.environment, step.variables, folder, services)

    folder = held.enter_context(services.cache.entry(entry, make))
    if (folder / _FAILURE).exists():
        why = (folder / _FAILURE).read_text("utf-8")
        return (
            probe,
            f"The project's extensions failed to build for {name}: {why}; log: {folder / 'build.log'}",
        )
    return probe.but(inputs=(*probe.inputs, Input(entry=entry, place=checkout.place, writable=True))), ""


def _to_build_in(candidate: Candidate, requires: tuple[str, ...]) -> Candidate:
    """Swapped Python files and grafts leave the wheel's headers and libraries as they are, so one build serves all."""
    for each in (each for each in candidate.sources if each.via != "build"):
        candidate = candidate.changing(each.package)
    return candidate.but(requirements=(*candidate.requirements, *requires))


def _build(
    checkout: Input, environment: Environment, variables: dict[str, str], kept: Path, services: Services
) -> None:
    assert checkout.build
    source, build = services.cache.root / checkout.entry / Input.CONTENT, checkout.build
    top = Path(tempfile.mkdtemp(prefix="extensions-", dir=services.cache.root / "scratch"))
    try:
        tree, wheels, home = (
            shutil.copytree(source, top / "tree", symlinks=True),
            top / "wheels",
            top / "home",
        )
        for folder in (wheels, home):
            folder.mkdir()
        job = BuildJob(
            workspace=top,
            script=shlex.join(["python", "-c", CALL_BACKEND, build.backend, *build.backend_path]),
            folder=tree,
            variables={
                "PATH": f"{environment.root / 'bin'}:{SYSTEM_PATH}",
                **dict.fromkeys(("HOME", "TMPDIR"), str(home)),
                "WHEEL_DIR": str(wheels),
                "LANG": "C.UTF-8",
                "MAX_JOBS": str(parallel_jobs()),
                "GLIBC_TUNABLES": EXECUTABLE_STACK,
                "PYTHONDONTWRITEBYTECODE": "1",
                "PIP_NO_INDEX": "1",
                "SETUPTOOLS_SCM_PRETEND_VERSION": "0",
                "GIT_CEILING_DIRECTORIES": str(top),
                **variables,
            },
            readable=environment.mounts,
            writable=(tree, wheels, home),
            log=top / "build.log",
        )
        if failure := _outcome(job, services):
            (kept / _FAILURE).write_text(failure, "utf-8")
            shutil.copyfile(job.log, kept / job.log.name)
        else:
            _keep_new_files(_wheels_of(job)[0], source, checkout.import_from, kept / Input.CONTENT)
    finally:
        remove_tree(top)


def _outcome(job: BuildJob, services: Services) -> str | None:
    """Why there is no wheel."""
    if status := services.builder.runner.run(job):
        try:
            return why_it_failed(job.log, status)
        except SetUpFault:
            return "it needs a program or a download that a build does not have"
    return None if _wheels_of(job) else "the build left no wheel"


def _wheels_of(job: BuildJob) -> list[Path]:
    found = Path(job.variables["WHEEL_DIR"]).glob("*.whl")
    return [each for each in found if not each.is_symlink() and each.is_file() and zipfile.is_zipfile(each)]


def _keep_new_files(wheel: Path, source: Path, roots: tuple[str, ...], kept: Path) -> None:
    """Each goes where its package lies in the checkout, as after a build in place."""
    kept.mkdir()
    with zipfile.ZipFile(wheel) as archive:
        for member in (each for each in archive.infolist() if not each.is_dir()):
            top = PurePosixPath(member.filename).parts[0]
            root = next((each for each in roots if (source / each / top).is_dir()), ".")
            if not top.endswith((".dist-info", ".data")) and not os.path.lexists(
                source / root / member.filename
            ):
                Path(archive.extract(member, kept / root)).chmod(0o755)
