"""Traffic above the leaves on fragmented clusters, against `select`'s hosts in name order."""

import random
from collections import Counter, defaultdict

from benchmarks.measure import Figure
from benchmarks.placement.cases import TREES, any_cases, reweighted, training_cases
from benchmarks.placement.optimum import lower_bound
from benchmarks.placement.ratios import contest, mean_ratio, summary
from benchmarks.placement.site import serving
from benchmarks.placement.traffic_judge import host_axes, traffic


def contests(site, tree, seed):
    """Each outcome, under the title of its row."""
    chance = random.Random(f"weights {tree} {seed}")

    def against(case, hosts):
        return contest(site, case, traffic(tree, case.layout, hosts))

    for case in training_cases(tree, seed):
        hosts = site.select(case)
        yield "usual weights", against(case, hosts)
        other = case._replace(layout=reweighted(case.layout, chance))
        yield "random weights", against(other, hosts)
        yield "order only, usual weights", against(case._replace(free=hosts), hosts)
    for case in any_cases(tree, seed):
        hosts = site.select(case)
        yield "any shape", against(case, hosts)
        yield "order only, any shape", against(case._replace(free=hosts), hosts)


def has_room(case):
    """Whether the free hosts could hold every innermost group under a leaf or in a domain."""
    span, width = host_axes(case.layout)[0], max(case.tree.leaf, case.tree.domain)
    rooms = Counter(host // width for host in case.free).values()
    return sum(room - room % span for room in rooms) >= case.layout.count


def rows(title, bounded, goal):
    """All cases together, and then by what they differ in."""
    parts = {title: bounded}
    for key in (
        lambda case: (
            "innermost groups " + ("fit" if has_room(case) else "do not fit") + " what is free"
        ),
        lambda case: case.family,
        lambda case: case.fragmentation,
        lambda case: case.tree,
    ):
        for outcome, bound in bounded if goal else ():
            parts.setdefault(f"  {key(outcome.case)}", []).append((outcome, bound))
    for what, part in parts.items():
        mean, rest = summary([outcome for outcome, _ in part])
        yield Figure(what, mean, beside_bound(part), rest, goal * (what == title))


def beside_bound(bounded):
    """A bound of zero says nothing, so those cases are only counted."""
    least = mean_ratio((bound, outcome.theirs) for outcome, bound in bounded)
    gap = mean_ratio((outcome.ours, bound) for outcome, bound in bounded)
    unbounded = sum(not bound for _, bound in bounded)
    rest = f"; none for {unbounded}" if unbounded else ""
    return f"lower bound {least}, `place` {gap} times it{rest}"


def run(scratch, seed):
    found = defaultdict(list)
    for tree in TREES:
        with serving(scratch, tree) as site:
            for title, outcome in contests(site, tree, seed):
                found[title].append(outcome)
    for title, outcomes in found.items():
        if title.endswith("any shape"):
            mean, rest = summary(outcomes)
            yield Figure(title, mean, "", rest, "never more")
            continue
        bounded = [(o, lower_bound(o.case.tree, o.case.layout, o.case.free)) for o in outcomes]
        assert all(bound <= outcome.ours + 1e-3 for outcome, bound in bounded)
        yield from rows(title, bounded, "" if title.startswith("order") else "0.4")
    every = [outcome for outcomes in found.values() for outcome in outcomes]
    wrong = sum(outcome.is_miscounted for outcome in every)
    yield Figure("answers whose own `traffic` is wrong", f"{wrong} of {len(every)}", goal="0")
