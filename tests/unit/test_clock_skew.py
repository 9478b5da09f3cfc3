"""Which host is blamed when clocks differ."""

from types import SimpleNamespace

import pytest

from rabbitry.targets.ssh.preflight import skewed_clocks


@pytest.mark.parametrize(
    ("ahead", "blamed"),
    [
        ([(0, 0), (1, 1), (-2, -2)], []),
        ([(60, 60), (0, 0), (0, 0)], ["0: its clock is 60 s ahead of the others"]),
        ([(-60, -60), (0, 0)], ["0: its clock is 60 s behind the others"]),
        ([(60, 60), (61, 61), (62, 62)], []),
        ([(60, 60)], []),
        ([(-30, 0), (0, 0), (0, 30)], []),
        ([(-900, -900)], ["0: its clock is 900 s behind this machine's"]),
    ],
)
def test_only_a_clock_that_is_certainly_the_odd_one_is_refused(ahead, blamed):
    facts = {str(n): SimpleNamespace(clock_ahead=bounds) for n, bounds in enumerate(ahead)}
    assert [line.partition(";")[0] for line in skewed_clocks(facts)] == blamed
