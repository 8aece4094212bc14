"""One placement beside another, and many such ratios in a few words."""

from math import isclose
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.placement.cases import Trial
from benchmarks.placement.traffic_judge import traffic


class Outcome(NamedTuple):
    """The traffic of `place`, as the judge and as carto count it, and that of its rival."""

    case: Trial
    ours: float
    claimed: float | None
    theirs: float

    @property
    def is_equal(self):
        return isclose(self.ours, self.theirs, rel_tol=1e-6, abs_tol=1e-4)

    @property
    def is_worse(self):
        return self.ours > self.theirs and not self.is_equal

    @property
    def is_miscounted(self):
        return self.claimed is None or not isclose(
            self.ours, self.claimed, rel_tol=1e-6, abs_tol=0.01
        )


def contest(site, case, theirs):
    hosts, claimed = site.place(case)
    return Outcome(case, traffic(case.tree, case.layout, hosts), claimed, theirs)


def mean_ratio(pairs):
    """The geometric mean. It leaves out zeros, of which one would make it zero."""
    ratios = [ours / theirs for ours, theirs in pairs if ours and theirs]
    return f"{geometric_mean(ratios):.3f}" if ratios else "none"


def summary(outcomes):
    """The mean ratio, and what a mean hides."""
    ratios = [each.ours / each.theirs for each in outcomes if each.theirs]
    counts = {
        "zero": ratios.count(0),
        "equal": sum(each.is_equal for each in outcomes),
        "more": sum(each.is_worse for each in outcomes),
    }
    said = ", ".join(f"{count} {word}" for word, count in counts.items())
    mean = mean_ratio((each.ours, each.theirs) for each in outcomes)
    return mean, f"worst {max(ratios, default=0):.3f}; of {len(outcomes)}: {said}"
