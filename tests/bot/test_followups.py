from support.repos import git
from support.toy import REPORT, SCRIPT, WORKS, report_of
from torchbisect_bot.config import parse_config
from torchbisect_bot.keys import Request, options_for


def test_shrink_posts_the_smaller_script(github, job):
    github.open_issue(report_of(f"import json\nprint(json.dumps([1]))\n{SCRIPT}"))
    assert job(github.comment("/bisect shrink", "maintainer")).code == 0
    assert "in 2 lines of 4:\n\n```python\nimport toylib\ntoylib.halve(7)\n```" in github.said()[0]


def test_verify_answers_for_a_pull_request_and_never_takes_a_path(github, job, tmp_path):
    clone = job.library.repo.clone(tmp_path / "clone")
    (clone / "toylib/core.py").write_text(WORKS)
    github.open_issue(REPORT)
    repos = f"toylib={clone}"
    assert (
        job(github.comment(f"/bisect verify {clone}", "maintainer"), repos=repos).outputs["status"]
        == "refused"
    )
    git(clone, "checkout", "--detach")
    git(
        clone,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "commit",
        "-qam",
        "Mend halving",
    )
    git(clone, "update-ref", "refs/pull/123/head", "HEAD")
    job(github.comment("/bisect verify #123", "maintainer"), repos=repos)
    assert github.said()[-1].startswith("### `#123` fixes it.")


def test_only_the_configuration_names_the_hosts_of_downloads(github, job):
    def hosts(text):
        return options_for(Request(), parse_config(text), {}, automatic=True).download_host

    assert (hosts(b""), hosts(b"download-hosts: []")) == ((), ("none",))
    assert hosts(b"download-hosts: [models.example]") == ("models.example",)
    github.open_issue(REPORT)
    for key in ("download-host=models.example", "project=/", "data=/etc"):
        assert job(github.comment(f"/bisect {key}", "maintainer")).outputs["status"] == "refused"
