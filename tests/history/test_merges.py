"""Going into a merge, to the commit that it carries."""

from types import SimpleNamespace

import pytest


@pytest.fixture
def graph(repo):
    """A branch that is cut at `fork`, takes in main at `caught_up`, and lands at `merge`."""
    fork = repo.commit({"pkg/__init__.py": ""})
    one = repo.commit({"pkg/one.py": "1"}, branch="side", start=fork)
    ahead = repo.commit({"ahead.cpp": "1"})
    caught_up = repo.commit({"ahead.cpp": "1"}, branch="side", merge=ahead)
    two = repo.commit({"pkg/two.py": "2"}, branch="side")
    later = repo.commit({"later.cpp": "1"})
    merge = repo.commit({"pkg/one.py": "1", "pkg/two.py": "2"}, merge=two)
    last = repo.commit({"docs/news.md": "1"})
    return SimpleNamespace(**locals())


def links(entries):
    return [(each.parent, each.hash, each.merged) for each in entries]


def test_main_is_followed_by_first_parent_and_a_merge_names_what_it_brought(graph, opened):
    assert links(opened().between(graph.fork, graph.last)) == [
        (graph.fork, graph.ahead, ()),
        (graph.ahead, graph.later, ()),
        (graph.later, graph.merge, (graph.two,)),
        (graph.merge, graph.last, ()),
    ]


def test_a_merged_branch_is_followed_from_where_it_last_met_main(graph, opened):
    history = opened()
    assert history.merge_base(graph.later, graph.two) == graph.ahead
    entries = history.between(graph.ahead, graph.two)
    assert links(entries) == [(graph.ahead, graph.caught_up, (graph.one,)), (graph.caught_up, graph.two, ())]
    assert [each.paths for each in entries] == [{"pkg/one.py"}, {"pkg/two.py"}]
    assert history.merge_base(graph.ahead, graph.one) == graph.fork


def test_a_range_that_starts_on_a_merged_branch_leaves_it_by_the_merge(graph, opened):
    entries = opened().between(graph.one, graph.last)
    assert links(entries) == [
        (graph.one, graph.caught_up, (graph.ahead,)),
        (graph.caught_up, graph.two, ()),
        (graph.two, graph.merge, (graph.later,)),
        (graph.merge, graph.last, ()),
    ]
    assert [each.paths for each in entries] == [{"ahead.cpp"}, {"pkg/two.py"}, {"later.cpp"}, set()]


def test_a_merge_is_another_change_to_each_of_its_parents(graph, opened):
    history = opened()
    to_main, to_branch = history.step(graph.later, graph.merge), history.step(graph.two, graph.merge)
    assert (to_main.python, to_main.native, to_main.paths) == (True, False, {"pkg/one.py", "pkg/two.py"})
    assert (to_branch.python, to_branch.native, to_branch.paths) == (False, True, {"later.cpp"})
    assert links([to_branch]) == [(graph.two, graph.merge, ())]


def test_from_a_branch_that_was_never_merged_the_range_starts_where_it_was_cut(repo, graph, opened):
    release = repo.commit({"pkg/picked.py": ""}, branch="release/1", start=graph.ahead)
    assert [each.hash for each in opened().between(release, graph.merge)] == [graph.later, graph.merge]


def test_histories_that_never_met_have_no_merge_base(repo, graph, opened):
    apart = repo.commit({"index.html": ""}, branch="pages")
    assert opened().merge_base(apart, graph.last) is None
