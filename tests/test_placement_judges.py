"""The judges of the placement benchmarks, against plainer ways to the same answers."""

import random
import subprocess
import sys
from itertools import permutations

import pytest

from benchmarks.placement.cases import reweighted, usual_layout
from benchmarks.placement.device_judge import Demand, Holding, JobFlaws, Ledger
from benchmarks.placement.models import switched
from benchmarks.placement.optimum import lower_bound, optimum
from benchmarks.placement.traffic_judge import SiteTree, traffic
from tests.support.shared import ROOT

TREE = SiteTree(2, 2, 4)


def test_the_judges_load_nothing_of_carto():
    judges = (
        f"benchmarks.placement.{name}" for name in ("cases", "models", "optimum", "device_judge")
    )
    code = f"import sys, {', '.join(judges)}; sys.exit('carto' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@pytest.mark.parametrize(("name", "expected"), [("dp", 10 * 5), ("pp", 3), ("ep", 100 * 16 / 3)])
def test_traffic_of_each_pattern(name, expected):
    assert traffic(TREE, usual_layout(1, **{name: 4}), [0, 1, 4, 8]) == pytest.approx(expected)


def test_a_domain_costs_nothing_across_leaves():
    assert traffic(TREE._replace(domain=8), usual_layout(2, dp=4), [0, 7]) == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_optimum_is_the_best_of_all_orders(seed):
    chance = random.Random(seed)
    layout, free = reweighted(usual_layout(3, ep=4, pp=3), chance), chance.sample(range(16), 6)
    best = min(traffic(TREE, layout, hosts) for hosts in permutations(free, 4))
    assert optimum(TREE, layout, free) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_is_below_the_optimum(seed):
    chance = random.Random(seed)
    sizes = zip(chance.sample(["ep", "dp", "pp"], 3), (4, *chance.sample([2, 3], 2)), strict=True)
    layout, free = reweighted(usual_layout(2, **dict(sizes)), chance), chance.sample(range(16), 13)
    assert 0 < lower_bound(TREE, layout, free) <= optimum(TREE, layout, free) + 1e-4


def test_alike_rails_come_before_an_unshared_nic():
    ledger = Ledger(switched("two GPUs for each NIC", 2, 1, gpus=4), "ab")
    for host, gpus, nics in ("a", {0, 2, 3}, {0, 1}), ("b", {0}, {0}):
        ledger.add({host: Holding(frozenset(gpus), frozenset(f"mlx5_{nic}:1" for nic in nics))})
    assert ledger.least_flaws(Demand(1, 1, 1, 1)) == JobFlaws(0, 0, 0)
    assert ledger.least_flaws(Demand(2, 1, 1, 1)) == JobFlaws(0, 0, 2)
    assert ledger.least_flaws(Demand(2, 2, 1, 1)) is None
