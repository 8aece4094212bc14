"""Groups of pods, with a stand-in for the scheduler. tests/rigs/kubernetes.py has the real one."""

import json
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime
from itertools import chain

import msgspec
import pytest

import carto
from carto.cluster import reservations
from carto.cluster.records import HardwareRegistry
from carto.cluster.reservations import RESERVATIONS
from carto.cluster.settled import settled
from carto.queries.extender import filter_nodes, preempt, prioritize_nodes
from carto.queries.snapshot import Snapshot
from tests.support.clusters import adapter, individual, save
from tests.support.fabrics import RailFabric
from tests.support.pod_groups import (
    HOSTS,
    JUST_ENOUGH,
    ONE_EMPTY_LEAF,
    TOPOLOGY,
    free_hosts,
    is_split,
    leaf_of,
    needlessly_split,
)
from tests.support.trays import save_racks

FOUR = {"count": 4}
RING = "- {topology: t, ring: {rings: [{ring: r, nodes: 'n[1-144]'}]}}"


@pytest.fixture(autouse=True)
def restart():
    """Makes the extender a replica that has seen no request."""
    RESERVATIONS.__init__()
    return RESERVATIONS.__init__


@pytest.fixture(scope="module")
def tree(tmp_path_factory, kinds):
    folder = save(tmp_path_factory.mktemp("hosts"), kinds["close"], *range(1, len(HOSTS) + 1))
    (folder / ".conf").write_text(TOPOLOGY)
    return carto.load_cluster(folder).entries, carto.load_fabric(folder / ".conf")


class Scheduler:
    """A pod takes its room at once, but the extender sees it bound only `lag` pods later."""

    def __init__(self, site, free, seed=0, lag=1000, pods_per_host=1):
        self.entries, self.fabric = site
        self.room = Counter(dict.fromkeys(free, pods_per_host))
        self.chance, self.lag = random.Random(seed), lag
        self.pods, self.reasons = [], set()

    def ask(self, query, group, needs, **body):
        seen = defaultdict(list)
        for name, host in self.pods[: max(len(self.pods) - self.lag, 0)]:
            seen[f"default/{name}"].append(host)
        cluster = carto.Cluster(self.entries, groups=seen)
        about = {"uid": f"{group}-{len(self.pods)}", "labels": {"carto.hw/group": group}}
        about["annotations"] = {"carto.hw/needs": json.dumps(needs)}
        params = query.parse_json(msgspec.json.encode({"Pod": {"metadata": about}, **body}))
        return query.answer(Snapshot(loaded_cluster=cluster, loaded_fabric=self.fabric), params)

    def schedule(self, group, needs):
        names = self.chance.sample(list(+self.room), len(+self.room))
        answer = self.ask(filter_nodes, group, needs, NodeNames=names)
        self.reasons = set(answer.failed_nodes.values())
        if not (names := answer.node_names):
            return None
        if len(names) > 1:
            scored = self.ask(prioritize_nodes, group, needs, NodeNames=names)
            names = [max(scored, key=lambda one: one.score).host]
        return self.bind(group, names[0])

    def bind(self, group, host):
        self.room[host] -= 1
        self.pods.append((group, host))
        return host

    def run(self, groups, needs):
        """One pod for each entry. Gives the hosts of each group."""
        hosts = defaultdict(list)
        for group in groups:
            hosts[group].append(self.schedule(group, needs))
        return list(hosts.values())


def jobs(count, pods=4):
    return [f"job{job}" for job in range(count) for _ in range(pods)]


def leaves(*counts):
    """So many free hosts under the first leaves."""
    return list(chain(*(HOSTS[8 * leaf :][:count] for leaf, count in enumerate(counts))))


@pytest.mark.parametrize("needs", [FOUR, FOUR | {"within": 2}], ids=["count", "within"])
@pytest.mark.parametrize("lag", [0, 3, 1000])
def test_jobs_that_fit_under_leaves_stay_whole_in_any_order(tree, needs, lag):
    scheduler = Scheduler(tree, free_hosts(JUST_ENOUGH, lag), lag, lag)
    landed = scheduler.run(scheduler.chance.sample(jobs(12), 48), needs)
    assert list(map(is_split, landed)) == [False] * 12


@pytest.mark.parametrize("seed", range(3))
def test_jobs_of_mixed_sizes_are_split_only_when_no_leaf_has_room(tree, seed):
    chance = random.Random(seed)
    free = free_hosts([chance.randrange(9) for _ in range(18)], seed)
    scheduler, landed = Scheduler(tree, free, seed, lag=chance.randrange(8)), []
    while (count := chance.randint(1, 8)) <= scheduler.room.total():
        landed += scheduler.run([f"job{len(landed)}"] * count, {"count": count})
    assert len(landed) > 8
    assert needlessly_split(free, landed) == 0


def test_a_size_takes_the_tightest_leaf_and_no_size_the_roomiest(tree):
    free = leaves(3, 8, 5, 4, 7)
    for group, needs, leaf in (("a", FOUR, 3), ("b", {"count": 6}, 4), ("c", {}, 1)):
        (hosts,) = Scheduler(tree, free).run([group] * needs.get("count", 8), needs)
        assert set(map(leaf_of, hosts)) == {leaf}


def test_a_group_larger_than_any_leaf_takes_the_fewest(tree):
    (hosts,) = Scheduler(tree, leaves(2, 6, 1, 3, 6, 2)).run(jobs(1, 12), {"count": 12})
    assert Counter(map(leaf_of, hosts)) == {1: 6, 4: 6}


def test_a_group_starts_though_not_all_of_it_has_room(tree):
    (hosts,) = Scheduler(tree, leaves(1, 2)).run(jobs(1), FOUR)
    assert set(hosts) == {*leaves(1, 2), None}


@pytest.mark.parametrize("lag", [0, 1000])
def test_small_pods_fill_their_own_hosts(tree, lag):
    scheduler = Scheduler(tree, leaves(2, 1, 2, 8), lag=lag, pods_per_host=4)
    one, other = scheduler.run("ab" * 8, {"count": 2})
    assert {frozenset(one), frozenset(other)} == {frozenset(HOSTS[n : n + 2]) for n in (0, 16)}


def test_another_replica_goes_on_from_the_bound_pods(tree, restart):
    scheduler = Scheduler(tree, free_hosts(JUST_ENOUGH, 0), lag=0)
    for group in jobs(12):
        restart()
        scheduler.schedule(group, FOUR)
    hosts = [host for _, host in scheduler.pods]
    assert not any(is_split(hosts[first : first + 4]) for first in range(0, 48, 4))


def test_a_group_follows_a_pod_that_the_scheduler_put_elsewhere(tree):
    scheduler = Scheduler(tree, free := leaves(4, 8), lag=0)
    scheduler.ask(prioritize_nodes, "a", FOUR, NodeNames=free)
    scheduler.bind("a", "n9")
    assert set(map(leaf_of, *scheduler.run("aaa", FOUR))) == {1}


def test_a_pod_that_was_not_bound_leaves_nothing_behind(tree):
    scheduler = Scheduler(tree, free := leaves(4, 3, 8))
    scheduler.ask(prioritize_nodes, "a", FOUR, NodeNames=free)
    del scheduler.room["n1"], scheduler.room["n2"]
    assert set(map(leaf_of, *scheduler.run("aaaa", FOUR))) == {2}


def test_hosts_are_held_for_a_while_and_only_for_a_group_that_began(tree, monkeypatch):
    def first_leaf(group):
        scored = scheduler.ask(prioritize_nodes, group, FOUR, NodeNames=list(+scheduler.room))
        return leaf_of(max(scored, key=lambda one: one.score).host)

    scheduler = Scheduler(tree, leaves(3, 6, 2))
    assert first_leaf("a") == first_leaf("b") == 1
    RESERVATIONS.forget(["default/a", "default/b"])
    assert leaf_of(scheduler.schedule("c", FOUR)) == 1
    assert scheduler.schedule("d", FOUR | {"within": 2}) is None
    monkeypatch.setattr(reservations, "HELD_S", 0)
    assert leaf_of(scheduler.schedule("d", FOUR | {"within": 2})) == 1


def test_only_so_many_groups_are_remembered(tree, monkeypatch):
    monkeypatch.setattr(reservations, "MAX_GROUPS", 2)
    Scheduler(tree, HOSTS).run("abc", FOUR)
    assert [bool(RESERVATIONS.of(f"default/{name}").ahead) for name in "abc"] == [False, True, True]


def test_within_keeps_a_group_waiting_rather_than_split(tree):
    needs, scheduler = FOUR | {"within": 2}, Scheduler(tree, leaves(3, 3), lag=0)
    assert scheduler.schedule("a", needs) is None
    assert ["group has no room" in reason for reason in scheduler.reasons] == [True]
    victims = {name: {} for name in HOSTS}
    assert not scheduler.ask(
        preempt, "a", needs, NodeNameToVictims=victims
    ).node_name_to_meta_victims

    scheduler.room["n4"] = 1
    assert sorted(*scheduler.run("aaaa", needs)) == leaves(4)
    assert scheduler.schedule("a", needs) is None
    scheduler.room = Counter(["n9"])  # the scheduler would ask for no score
    assert scheduler.schedule("a", needs) is None
    assert scheduler.schedule("a", FOUR | {"within": 4}) == "n9"


@pytest.mark.parametrize("with_file", [False, True])
def test_a_group_stays_within_an_nvlink_domain(tmp_path, kinds, tree, with_file):
    entries = carto.load_cluster(save_racks(tmp_path, kinds["close"], [3, 7], alone=4)).entries
    scheduler = Scheduler((entries, tree[1] if with_file else None), entries)
    (hosts,) = scheduler.run("a" * 8, {"count": 6, "within": "nvlink"})
    assert (set(hosts[:7]), hosts[7]) == (set(HOSTS[3:10]), None)


def test_within_is_refused_without_a_fabric(tree):
    scheduler = Scheduler((tree[0], None), HOSTS)
    assert scheduler.schedule("a", FOUR | {"within": 2}) is None
    assert "no fabric is loaded" in scheduler.reasons.pop()
    assert scheduler.schedule("a", FOUR)


@pytest.mark.parametrize("needs", [FOUR, {}], ids=["count", "no-size"])
def test_a_group_gathers_on_a_ring(tmp_path, tree, needs):
    (tmp_path / "topology.yaml").write_text(RING)
    fabric = carto.load_fabric(tmp_path / "topology.yaml")
    free = [f"n{number}" for number in (*range(1, 100, 7), *range(120, 130))]
    (hosts,) = Scheduler((tree[0], fabric), free).run("aaaa", needs)
    assert fabric.span(hosts) == 3


@pytest.mark.parametrize(
    ("group", "needs", "reason"),
    [
        ("a", {"count": 0}, "`int` >= 1 - at `$.count`"),
        ("a", {"count": 2.5}, "$.count"),
        ("a", {"count": "four"}, "$.count"),
        ("a", {"count": 145}, "count is 145 hosts, but the cluster has 144"),
        ("a", {"size": 4}, "nic_class, count, within"),
        ("a", {"count": 2, "within": "leaf"}, "$.within"),
        ("a", {"within": 2}, "within needs count"),
        ("", FOUR, "no label carto.hw/group"),
    ],
)
def test_a_wrong_size_is_told_in_the_pods_status(tree, group, needs, reason):
    scheduler = Scheduler(tree, free := free_hosts(ONE_EMPTY_LEAF, 0))
    assert scheduler.schedule(group, needs) is None
    assert [reason in said for said in scheduler.reasons] == [True]
    assert {one.score for one in scheduler.ask(prioritize_nodes, group, needs, NodeNames=free)} == {
        0
    }


def test_the_cluster_is_judged_again_only_when_a_host_changes(kinds):
    def view(kind="close", **changes):
        record = registry.record("n1", individual(kinds[kind], 1), datetime.now(UTC))
        return carto.Cluster({"n1": record}, **changes)

    registry = HardwareRegistry()
    first = settled(view())
    assert settled(view(groups={"a": ["n1"]})) is first
    for changed in (view(stale={"n1"}), view(), view("narrow"), view("narrow", error="down")):
        assert settled(changed) is changed


def test_a_miscabled_host_is_refused_to_a_pod_that_uses_every_rail(tmp_path, kinds):
    made = RailFabric(racks=2, hosts=4, rails=2)
    made.first_guid = lambda host, rail: adapter(int(host[1:]), rail)
    made.plugged["n2", 0] = made.plugged["n2", 1]
    (tmp_path / ".dump").write_text(made.dump().text())
    entries = carto.load_cluster(save(tmp_path, kinds["server"], *range(1, 9))).entries
    scheduler = Scheduler((entries, carto.load_fabric(tmp_path / ".dump")), ["n2"])
    gpus = entries["n2"].hardware.counts["gpu"]
    assert scheduler.schedule("a", {"gpus_per_rank": gpus, "nic_type": "infiniband"}) is None
    assert "miscabled" in scheduler.reasons.pop()
    assert scheduler.schedule("a", {"gpus_per_rank": 1, "nic_type": "infiniband"}) == "n2"
