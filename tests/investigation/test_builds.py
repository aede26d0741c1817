import pytest

from support.native_index import native_world

pytestmark = pytest.mark.real


def built(verdict):
    return {probe.packages["nativepkg"] for probe in verdict.probes if probe.via == "build"}


def test_a_native_culprit_is_ranked_then_refused_for_the_budget_then_proved_by_builds(world):
    package, report, options = native_world(world, commits=14, culprit=8)
    ranked = world.run(report, no_build=True, **options)
    assert ranked.findings[0].commit is None and not built(ranked)
    assert package.culprit in ranked.findings[0].suspects[:5]

    slow = world.file("slow.yaml", "name: nativepkg\nbuild: {compiler: system, cpu_minutes: 6000}\n")
    refused = world.run(report, budget="20m", **options | {"profile": [slow]})
    assert not built(refused) and any("more than the budget" in note for note in refused.notes)

    verdict = world.run(report, **options)
    (finding,) = verdict.findings
    assert (finding.commit, finding.evidence, finding.proved_by) == (package.culprit, "parent", "build")
    assert set(package.commits[7:9]) <= built(verdict) and len(built(verdict)) <= 6


def test_a_python_culprit_in_a_compiled_package_needs_no_build(world):
    package, report, options = native_world(world, commits=14, culprit=8, kind="python")
    verdict = world.run(report, **options)
    assert (verdict.findings[0].commit, built(verdict)) == (package.culprit, set())
