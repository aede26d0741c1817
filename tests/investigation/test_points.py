from datetime import date

from torchbisect.core.probe import Candidate, Source
from torchbisect.investigation.points import fixed_point


def test_points_are_equal_only_if_they_run_the_same_thing():
    wheel = Candidate(
        python="3.11", sources=(Source(package="toylib", version="1.0"),), as_of=date(2024, 1, 1)
    )
    one, same, other = (fixed_point(each, "toylib") for each in (wheel, wheel.but(), wheel.but(python="3.9")))
    assert len({one, same, other}) == 2 and one == same and one.place == other.place
