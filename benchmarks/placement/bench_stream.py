"""A stream of mixed jobs at 85% use: rails, NVLink and shared NICs, against brute force."""

import random
from collections import Counter
from functools import partial

from benchmarks.measure import Figure
from benchmarks.placement.device_judge import Demand, JobFlaws, Ledger
from benchmarks.placement.models import SYNTHETIC, TIOGA
from benchmarks.placement.site import name, serving
from benchmarks.placement.traffic_judge import SiteTree
from tests.support.shared import CORPUS

TREE, USE, JOBS = SiteTree(2, 4, 16), 0.85, 600
GPUS = {1: 5, 2: 5, 3: 1, 4: 5, 5: 0.5, 6: 1, 7: 0.5, 8: 4}  # on each host, and how often
COUNTS = {1: 8, 2: 5, 3: 1, 4: 5, 6: 1, 8: 2, 16: 1, 32: 0.3}
WORDS = JobFlaws("rails differ", "NVLink does not join", "a NIC is shared")
CROSSED = "the same rails, but not rank for rank"


def draw_job(model, chance):
    count, gpus = (chance.choices(list(odds), odds.values())[0] for odds in (COUNTS, GPUS))
    per_rank = chance.choice([1, 1, 1, gpus, 2 - gpus % 2])
    cores = per_rank * chance.randint(1, model.cores // model.gpus)
    return Demand(count, gpus // per_rank, per_rank, cores)


def ask_carto(site, ledger, job):
    """Jobs with an even number of cores for each rank also insist on the nearest NICs."""
    need = {"nic_type": ledger.model.nic_type}
    if insists := job.cores_per_rank % 2 == 0:
        need["nic_class"] = ledger.model.nic_class
    answer = site.ask("/v1/cluster/place", **job._asdict(), **need, busy=ledger.busy())
    if answer is None:
        return None
    placement = ledger.read(job, answer)
    assert not (insists and ledger.is_far(placement)), f"a NIC is too far for {job}"
    flaws = ledger.flaws(placement)
    assert answer["same_rails"] == (not flaws.rails), f"`same_rails` is wrong for {job}"
    assert len(answer["shared_nics"]) == flaws.shared, f"`shared_nics` is wrong for {job}"
    return placement


def stream(model, place, seed):
    """Counts what befell the jobs that came after the cluster first filled up."""
    arrivals, ends = random.Random(f"jobs {seed}"), random.Random(f"ends {seed}")
    ledger, running, tally = Ledger(model, map(name, range(TREE.size))), [], Counter()
    while tally["jobs"] < JOBS:
        is_full = tally["jobs"] or ledger.use() > USE
        while ledger.use() > USE:
            ledger.remove(running.pop(ends.randrange(len(running))))
        job = draw_job(model, arrivals)
        placement = place(ledger, job)
        if is_full:
            tally.update(["jobs", *verdicts(ledger, job, placement)])
        if placement:
            ledger.add(placement)
            running.append(placement)
        tally["use"] += ledger.use() if is_full else 0
    return tally


def verdicts(ledger, job, placement):
    least = ledger.least_flaws(job)
    if not placement:
        yield "refused wrongly" if least else "refused"
        return
    yield "placed"
    if ledger.is_far(placement):
        yield "far"
    flaws = ledger.flaws(placement)
    yield from (word for word, flaw in zip(WORDS, flaws, strict=True) if flaw)
    if not flaws.rails and len({share.rails for share in placement.values()}) > 1:
        yield CROSSED
    if flaws > least:
        first = next(w for w, ours, best in zip(WORDS, flaws, least, strict=True) if ours > best)
        yield f"{first} needlessly"


def figures(model, ours, theirs):
    placed = [f"{t['placed']} placed at {t['use'] / JOBS:.0%} use" for t in (ours, theirs)]
    rest = f"{ours['refused wrongly']} refused wrongly, {ours['far']} with a far NIC"
    yield Figure(f"{model.name}: {JOBS} jobs", placed[0], f"first fit {placed[1]}", rest)
    for word in WORDS:
        if ours[word] or theirs[word]:
            needless = f"{word} needlessly"
            peer = f"first fit {theirs[word]}, {theirs[needless]} needlessly"
            yield Figure(f"  {word}", str(ours[word]), peer, f"{ours[needless]} needlessly", "0")
    if ours[CROSSED] or theirs[CROSSED]:
        yield Figure(f"  {CROSSED}", str(ours[CROSSED]), f"first fit {theirs[CROSSED]}")


def run(scratch, seed):
    tioga = CORPUS / "hwloc-xml/mpibind-eas-tioga.xml"
    for model, record in [*((model, None) for model in SYNTHETIC), (TIOGA, tioga)]:
        if record and not record.exists():
            yield Figure(f"{model.name}: skipped, as ../shared/corpus is absent", "")
            continue
        with serving(scratch, TREE, model, record) as site:
            ours = stream(model, partial(ask_carto, site), seed)
        yield from figures(model, ours, stream(model, Ledger.first_fit, seed))
