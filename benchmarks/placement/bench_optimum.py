"""Traffic above the leaves of small jobs, against the least that any placement has."""

from benchmarks.measure import Figure
from benchmarks.placement.cases import SMALL_TREE, small_cases
from benchmarks.placement.optimum import optimum
from benchmarks.placement.ratios import contest, mean_ratio, summary
from benchmarks.placement.site import serving
from benchmarks.placement.traffic_judge import traffic


def run(scratch, seed):
    found = {"training": [], "any": []}
    with serving(scratch, SMALL_TREE) as site:
        for case in small_cases(seed):
            outcome = contest(site, case, optimum(case.tree, case.layout, case.free))
            assert outcome.is_equal or outcome.is_worse, f"the optimum is none for {case}"
            found[case.family].append((outcome, traffic(case.tree, case.layout, site.select(case))))
    for family, pairs in found.items():
        mean, rest = summary([outcome for outcome, _ in pairs])
        peer = mean_ratio((selected, outcome.theirs) for outcome, selected in pairs)
        yield Figure(
            f"{family} layouts of 8 to 16 hosts, over the optimum", mean, f"`select` {peer}", rest
        )
