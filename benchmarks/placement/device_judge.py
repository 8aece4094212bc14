"""A scheduler's ledger, and by brute force the best GPUs and NICs that it leaves for a job."""

from collections import Counter, defaultdict
from functools import cache
from itertools import combinations, product
from typing import NamedTuple


class Demand(NamedTuple):
    count: int
    ranks: int
    gpus_per_rank: int
    cores_per_rank: int

    @property
    def gpus(self):
        return self.ranks * self.gpus_per_rank

    @property
    def cores(self):
        return self.ranks * self.cores_per_rank


class Holding(NamedTuple):
    """What one job holds on one host."""

    gpus: frozenset[int] = frozenset()
    nics: frozenset[str] = frozenset()
    cores: frozenset[int] = frozenset()
    rails: frozenset[tuple[int, str]] = frozenset()  # each local rank with each of its NICs


class JobFlaws(NamedTuple):
    """In order of priority, so the lesser of two is the better placement."""

    rails: int  # 1 if the hosts do not all use the same NICs
    nvlink: int  # NVLink islands beyond the fewest that hold the GPUs, summed over the hosts
    shared: int  # hosts where another job has one of the NICs


class Ledger:
    """A placement is a dict of shares by host."""

    def __init__(self, model, hosts):
        self.model, self.held = model, {host: [] for host in hosts}

    def add(self, placement):
        for host, share in placement.items():
            self.held[host].append(share)

    def remove(self, placement):
        for host, share in placement.items():
            self.held[host].remove(share)

    def taken(self, host):
        return Holding(*(frozenset().union(*parts) for parts in zip(*self.held[host], strict=True)))

    def use(self):
        gpus = sum(len(share.gpus) for shares in self.held.values() for share in shares)
        return gpus / len(self.held) / self.model.gpus

    def busy(self):
        """As a request has it."""
        taken = {host: self.taken(host) for host, shares in self.held.items() if shares}
        return {
            host: {
                "gpus": [f"gpu{gpu}" for gpu in sorted(share.gpus)],
                "nics": sorted(share.nics),
                "cpus": _cpu_list({*share.cores, *(c + self.model.cores for c in share.cores)}),
            }
            for host, share in taken.items()
        }

    def read(self, job, answer):
        """The placement in an answer. Fails if it is not the job, or gives anything twice."""
        assert len({host["name"] for host in answer["hosts"]}) == len(answer["hosts"]) == job.count
        return {host["name"]: self._share(job, **host) for host in answer["hosts"]}

    def _share(self, job, name, ranks):
        gpus, cores, taken = set(), set(), self.taken(name)
        assert len(ranks) == job.ranks, (name, ranks)
        for rank in ranks:
            own = {cpu % self.model.cores for cpu in _cpus(rank["cpus"])}
            assert (len(rank["gpus"]), len(own)) == job[2:], (name, rank)
            assert rank["nics"], (name, rank)
            gpus |= {int(gpu.removeprefix("gpu")) for gpu in rank["gpus"]}
            cores |= own
        assert len(gpus - taken.gpus) == job.gpus, f"{name}: a GPU is given twice"
        assert len(cores - taken.cores) == job.cores, f"{name}: a core is given twice"
        rails = [(local, nic) for local, rank in enumerate(ranks) for nic in rank["nics"]]
        return Holding(*map(frozenset, (gpus, [nic for _, nic in rails], cores, rails)))

    def flaws(self, placement):
        return JobFlaws(
            int(len({share.nics for share in placement.values()}) > 1),
            sum(_extra_islands(self.model, share.gpus) for share in placement.values()),
            sum(bool(share.nics & self.taken(host).nics) for host, share in placement.items()),
        )

    def is_far(self, placement):
        """Whether some GPU has none of its nearest NICs."""
        near, shares = self.model.near, placement.values()
        return any(share.nics.isdisjoint(near[gpu]) for share in shares for gpu in share.gpus)

    def least_flaws(self, job):
        """Over all hosts, GPUs and nearest NICs. None if the job cannot be met."""
        by_rails, any_rails = defaultdict(list), []
        states = Counter((taken.gpus, taken.nics) for _, taken in self._with_room(job))
        for state, hosts in states.items():
            choices = _choices(self.model, job.gpus, *state)
            any_rails += [min(choices.values())] * hosts
            for rails, flaws in choices.items():
                by_rails[rails] += [flaws] * hosts
        offers = [(0, hosts) for hosts in by_rails.values()] + [(1, any_rails)]
        return min(
            (
                JobFlaws(differ, *map(sum, zip(*sorted(hosts)[: job.count], strict=True)))
                for differ, hosts in offers
                if len(hosts) >= job.count
            ),
            default=None,
        )

    def first_fit(self, job):
        """A scheduler that knows only which NIC is near which GPU, for comparison."""
        placement = {}
        for host, taken in self._with_room(job)[: job.count]:
            gpus = sorted(set(range(self.model.gpus)) - taken.gpus)[: job.gpus]
            cores = sorted(set(range(self.model.cores)) - taken.cores)[: job.cores]
            nics = [self.model.near[gpu][gpu % len(self.model.near[gpu])] for gpu in gpus]
            rails = [(index // job.gpus_per_rank, nic) for index, nic in enumerate(nics)]
            placement[host] = Holding(*map(frozenset, (gpus, nics, cores, rails)))
        return placement if len(placement) == job.count else None

    def _with_room(self, job):
        gpus, cores = self.model.gpus - job.gpus, self.model.cores - job.cores
        every = ((host, self.taken(host)) for host in self.held)
        return [(host, t) for host, t in every if len(t.gpus) <= gpus and len(t.cores) <= cores]


@cache
def _choices(model, count, busy_gpus, busy_nics):
    """For each set of NICs, the least flaws on one host. GPUs double up only where they must."""
    best = {}
    for gpus in combinations(set(range(model.gpus)) - busy_gpus, count):
        sets = set(map(frozenset, product(*(model.near[gpu] for gpu in gpus))))
        most = max(map(len, sets))
        for nics in sets:
            if len(nics) == most:
                flaws = _extra_islands(model, gpus), int(bool(nics & busy_nics))
                best[nics] = min(flaws, best.get(nics, flaws))
    return best


def _extra_islands(model, gpus):
    return len({gpu // model.island for gpu in gpus}) - -(-len(gpus) // model.island)


def _cpus(text):
    ranges = (part.split("-") for part in text.split(","))
    return [cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)]


def _cpu_list(cpus):
    firsts = sorted(cpu for cpu in cpus if cpu - 1 not in cpus)
    lasts = sorted(cpu for cpu in cpus if cpu + 1 not in cpus)
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))
