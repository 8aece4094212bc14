"""Placing jobs, judged by brute force on small synthetic clusters."""

import json
import random
from itertools import combinations

import pytest
from msgspec import to_builtins

import carto
from carto.cpuset import parse_list
from carto.queries.snapshot import Snapshot
from tests.support.clusters import adapter, individual, save
from tests.support.fabrics import RailFabric, tree_conf
from tests.support.faults import GPU, altered, port_file, small_server, unplug
from tests.support.gpu_hosts import GEN5, below, hgx, rails
from tests.support.machines import Machine
from tests.support.serving import carto_command, client_for, code_of
from tests.support.trays import save_host, save_racks, save_under_leaves, tray

ONE_GPU = {"gpus_per_rank": 1}


def switched(root, gpus, nics):
    """Four GPUs, with so many of them and so many NICs on each switch."""
    machine = Machine(root, sockets=2, cores=4)
    for switch in range(4 // gpus):
        numa = 2 * switch * gpus // 4
        for gpu in range(gpus):
            machine.card(below(switch, gpu), "gpu", "10de:26b9", numa, GEN5)
        for nic in range(nics):
            card = machine.card(below(switch, gpus + nic), "infiniband", "15b3:1021", numa, GEN5)
            machine.rdma(f"mlx5_{switch * nics + nic}", card)
    return machine.load().graph()


def cluster_of(folder, graph, count):
    return carto.load_cluster(save(folder / "hosts", graph, *range(1, count + 1)))


def tree(folder, *fans):
    (folder / "topology.conf").write_text(tree_conf(*fans))
    return carto.load_fabric(folder / "topology.conf")


def names(placed):
    return [host.name for host in placed.hosts]


def gpus(host):
    return [gpu for rank in host.ranks for gpu in rank.gpus]


def nics(host):
    return sorted({nic for rank in host.ranks for nic in rank.nics})


def enter(busy, placed):
    for host in placed.hosts:
        own = busy.setdefault(host.name, {"gpus": [], "nics": [], "cpus": ""})
        cpus = ",".join(rank.cpus for rank in host.ranks)
        assert set(gpus(host)).isdisjoint(own["gpus"])
        assert parse_list(cpus).isdisjoint(parse_list(own["cpus"]))
        own["gpus"] += gpus(host)
        own["nics"] += nics(host)
        own["cpus"] = f"{own['cpus']},{cpus}".lstrip(",")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Eight hosts with four GPUs and rails, on two pods of two leaves."""
    root = tmp_path_factory.mktemp("site")
    return root, cluster_of(root, switched(root / "machine", 1, 1), 8), tree(root, 2, 2, 2)


@pytest.fixture(scope="module")
def served(site):
    return client_for(Snapshot(loaded_cluster=site[1], loaded_fabric=site[2]))


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (2, 2)])
def test_rails_are_alike_and_nics_unshared_whenever_they_can_be(tmp_path, shape):
    per_switch, nics_per_switch = shape
    cluster = cluster_of(tmp_path, switched(tmp_path / "machine", *shape), 6)
    fabric, chance = tree(tmp_path, 2, 3), random.Random(17)
    all_nics = [f"mlx5_{n}:1" for n in range(4 // per_switch * nics_per_switch)]

    def port_sets(free, ranks):
        """Each GPU has a NIC of its own switch, and to itself if the switch has as many."""
        for some in combinations(free, ranks):
            users = [sum(gpu // per_switch == s for gpu in some) for s in range(4 // per_switch)]
            wanted = [min(n, nics_per_switch) for n in users]
            for ports in combinations(range(len(all_nics)), sum(wanted)):
                on = [sum(p // nics_per_switch == s for p in ports) for s in range(len(users))]
                if on == wanted:
                    yield frozenset(all_nics[port] for port in ports)

    for _ in range(60):
        used = {name: chance.sample(range(4), chance.randrange(4)) for name in cluster.names}
        busy = {
            name: {"gpus": [f"gpu{n}" for n in own], "nics": chance.sample(all_nics, len(own) // 2)}
            for name, own in used.items()
        }
        count, ranks = chance.randint(1, 4), chance.randint(1, 3)
        ways = {n: set(port_sets(set(range(4)) - set(own), ranks)) for n, own in used.items()}
        if sum(map(bool, ways.values())) < count:
            with pytest.raises(carto.Infeasible, match="too few of its GPUs are free"):
                cluster.place(count, fabric=fabric, ranks=ranks, busy=busy, **ONE_GPU)
            continue
        alike = [
            sum(sorted(shares)[:count])
            for ports in set().union(*ways.values())
            for shares in [[bool(ports & set(busy[n]["nics"])) for n in ways if ports in ways[n]]]
            if len(shares) >= count
        ]
        placed = cluster.place(count, fabric=fabric, ranks=ranks, busy=busy, **ONE_GPU)
        assert placed.same_rails == bool(alike) == (len({*map(str, map(nics, placed.hosts))}) == 1)
        shared = {h.name for h in placed.hosts if set(nics(h)) & set(busy[h.name]["nics"])}
        assert shared == placed.shared_nics.keys()
        assert not alike or len(shared) == min(alike)
        for host in placed.hosts:
            assert frozenset(nics(host)) in ways[host.name]
            assert set(gpus(host)).isdisjoint(busy[host.name]["gpus"])


@pytest.mark.parametrize(
    "need",
    [ONE_GPU, {"ranks": 3}, {"gpus_per_rank": 2, "cores_per_rank": 3, "cpu_class": "NODE"}],
    ids=str,
)
def test_fit_plan_and_place_agree_until_the_cluster_is_full(site, served, need):
    _, cluster, fabric = site
    busy = {}
    while able := cluster.fit(fabric=fabric, busy=busy, **need).names:
        placed = cluster.place(1, fabric=fabric, busy=busy, **need)
        (host,) = placed.hosts
        assert host.name in able
        job = {"ranks": 1, "cores_per_rank": 1, "gpus_per_rank": 0} | need
        if job.pop("cpu_class", None) is None:
            job["busy"] = busy.get(host.name, {})
            plan = served.post(f"/v1/cluster/hosts/{host.name}/plan", json=job).json()
            assert plan["ranks"] == to_builtins(host.ranks)
        enter(busy, placed)
    assert len(busy) == 8
    with pytest.raises(carto.Infeasible, match="only 0 of the 8 candidates"):
        cluster.place(1, fabric=fabric, busy=busy, **need)


def test_small_jobs_leave_whole_hosts_and_pairs_unbroken(site):
    _, cluster, fabric = site
    busy = {"n7": {"gpus": ["gpu2"]}}
    (host,) = cluster.place(1, fabric=fabric, busy=busy, **ONE_GPU).hosts
    assert (host.name, gpus(host)) == ("n7", ["gpu3"])
    whole = cluster.place(1, fabric=fabric, ranks=4, busy=busy, **ONE_GPU)
    assert names(whole) == ["n8"]


def test_gpus_next_to_free_cores_come_first(site):
    busy = {name: {"cpus": "0-3"} for name in site[1].names}
    placed = site[1].place(2, fabric=site[2], ranks=2, busy=busy, **ONE_GPU)
    assert [gpus(host) for host in placed.hosts] == [["gpu2", "gpu3"]] * 2


def test_a_busy_gpu_has_its_nic_unless_the_ledger_says_otherwise(tmp_path):
    cluster = cluster_of(tmp_path, switched(tmp_path / "machine", 2, 1), 1)
    for used, expected in ({}, "gpu2"), ({"nics": []}, "gpu1"):
        placed = cluster.place(1, busy={"n1": {"gpus": ["gpu0"], **used}}, **ONE_GPU)
        assert gpus(placed.hosts[0]) == [expected]


def test_devices_go_by_each_hosts_own_names(tmp_path):
    graph = switched(tmp_path / "machine", 1, 1)
    text = json.dumps(to_builtins(individual(graph, 2)))
    save(tmp_path / "hosts", graph, 1).joinpath("n2.json").write_text(text.replace("mlx5_", "ib"))
    cluster = carto.load_cluster(tmp_path / "hosts")
    own = cluster.host("n2")
    used = {
        "gpus": [own.find_node("gpu0").details.uuid, own.find_node("gpu1").pci],
        "nics": ["ib2"],
    }
    placed = cluster.place(2, busy={"N2.example.com": used}, **ONE_GPU)
    assert list(map(nics, placed.hosts)) == [["mlx5_3:1"], ["ib3:1"]]
    assert placed.same_rails


def test_faulty_hosts_come_last_and_keep_their_faults_out_of_the_job(tmp_path, kinds):
    port_file(down := small_server(tmp_path / "down"), 0, state="1: DOWN")
    unplug(short := small_server(tmp_path / "short"), GPU[1])
    save(folder := tmp_path / "hosts", kinds["server"], 3, 4, 5, 6)
    save(folder, down.load().graph(), 1)
    save(folder, short.load().graph(), 2)
    cluster, need = carto.load_cluster(folder), {"ranks": 2, "nic_type": "infiniband", **ONE_GPU}
    assert names(cluster.place(4, **need)) == ["n3", "n4", "n5", "n6"]
    placed = cluster.place(5, candidates="n[1,3-6]", **need)
    assert placed.same_rails
    assert "mlx5_0:1" not in nics(placed.hosts[0])
    assert "on n1, port-down" in placed.notes[0]
    # The ledger still has the GPU that is gone.
    busy = {"n2": {"gpus": ["gpu7"]}}
    assert "what is busy on it is unknown" in cluster.fit(busy=busy, **need).refused["n2"]
    assert "n2" not in names(cluster.place(5, busy=busy, **need))


def test_a_job_keeps_off_a_miscabled_rail(tmp_path, kinds):
    made = RailFabric(racks=1)
    made.first_guid = lambda host, rail: adapter(int(host[1:]), rail)
    made.plugged["n3", 0] = made.leaf(0, 1)
    (tmp_path / "dump").write_text(made.dump().text())
    cluster, fabric = cluster_of(tmp_path, kinds["server"], 6), carto.load_fabric(tmp_path / "dump")
    assert "n3" not in names(cluster.place(5, fabric=fabric, **ONE_GPU))
    assert "mlx5_0:1" not in nics(cluster.place(6, fabric=fabric, **ONE_GPU).hosts[0])


@pytest.mark.parametrize("with_file", [False, True])
def test_groups_stay_in_their_nvlink_domains(tmp_path, with_file):
    cluster = carto.load_cluster(save_racks(tmp_path / "hosts", tray(tmp_path / "m"), [5, 3, 4]))
    job = {"fabric": tree(tmp_path, 1, 12) if with_file else None, "ranks": 4, **ONE_GPU}
    assert names(cluster.place(3, **job)) == ["n6", "n7", "n8"]
    assert names(cluster.place(4, within="nvlink", **job)) == ["n9", "n10", "n11", "n12"]
    tensor, data = cluster.place(8, parallel="tp=16,dp=2", **job).groups
    assert (tensor.hosts, tensor.domains, tensor.traffic, data.domains) == (4, 1, 0, 2)
    assert data.traffic == (0 if with_file else None)
    with pytest.raises(
        carto.Infeasible, match="no NVLink domain has 6 free hosts; the most in one is 5"
    ):
        cluster.place(6, within="nvlink", **job)


def test_what_the_fabric_does_not_show_is_unknown(tmp_path):
    lldp = carto.load_cluster(save_under_leaves(tmp_path / "hosts", tmp_path / "m", 8))
    assert lldp.place(4).max_cables == 2
    across = lldp.place(8, parallel="dp=4,pp=2")
    assert (across.max_cables, across.traffic, across.groups[0].traffic) == (None, None, 0)
    short = tree(tmp_path, 2, 3)
    assert lldp.place(6, fabric=short).max_cables == 4
    beyond = lldp.place(7, fabric=short, parallel="dp=7", gpus_per_rank=0)
    assert (beyond.max_cables, beyond.traffic) == (None, None)
    assert beyond.notes == ["how near n7 are is unknown, as the fabric does not show them"]


def test_within_and_a_torus(tmp_path):
    graph = rails(hgx(tmp_path / "m")).load().graph()
    for number in (0, 1, 2, 5, 10):
        save_host(tmp_path / "hosts", f"node{number}", graph, number)
    cluster, torus = carto.load_cluster(tmp_path / "hosts"), carto.load_fabric("torus:4x4")
    assert cluster.place(2, fabric=torus, within=1).max_cables == 1
    with pytest.raises(carto.Infeasible, match="within 1 cable"):
        cluster.place(3, fabric=torus, within=1)
    with pytest.raises(carto.Infeasible, match="no fabric is known"):
        cluster.place(2, within=2)


@pytest.mark.parametrize("kind", ["tree", "uneven", "torus"])
def test_within_is_kept_and_is_met_whenever_it_can_be(tmp_path, kind):
    graph, chance = switched(tmp_path / "machine", 1, 1), random.Random(kind)
    for n in range(9):  # the domains reach across the leaves
        save_host(tmp_path / "hosts", f"node{n}", graph, n, nvlink_domain=f"d{(n + 1) // 3}")
    leaves = [f"SwitchName=s{n} Nodes=node[{3 * n}-{3 * n + 2}]" for n in range(3)]
    upper = ["SwitchName=top Switches=s[0-2]"]
    if kind == "uneven":
        upper = ["SwitchName=pod Switches=s[0-1]", "SwitchName=top Switches=pod,s2"]
    (tmp_path / "topology.conf").write_text("\n".join(leaves + upper))
    fabric = carto.load_fabric("torus:9" if kind == "torus" else tmp_path / "topology.conf")
    cluster = carto.load_cluster(tmp_path / "hosts")

    def span(hosts):
        return max(fabric.distance(*pair).distance for pair in combinations(hosts, 2))

    for _ in range(40):
        used = {name: chance.sample(range(4), chance.randrange(5)) for name in cluster.names}
        busy = {name: {"gpus": [f"gpu{n}" for n in own]} for name, own in used.items()}
        count, within = chance.randint(2, 4), chance.randint(1, 3 if kind == "torus" else 5)
        job = {"fabric": fabric, "busy": busy, "within": within, **ONE_GPU}
        job["parallel"] = chance.choice([None, f"dp={count}"])
        free = [name for name, own in used.items() if len(own) < 4]
        if any(span(hosts) <= within for hosts in combinations(free, count)):
            assert span(names(cluster.place(count, **job))) <= within
        else:
            with pytest.raises(carto.Infeasible):
                cluster.place(count, **job)


def test_whole_gpus_come_before_partitions(tmp_path):
    graph = switched(tmp_path / "machine", 1, 1)
    mig = {"mig": True, "partitions": ("1g.10gb", "1g.10gb")}
    host = carto.Host.from_graph(graph)
    last_two = [gpu.pci for gpu in host.nodes("gpu")[2:]]
    save(tmp_path / "hosts", altered(host, last_two, **mig).graph(), 1, 2)
    cluster = carto.load_cluster(tmp_path / "hosts")
    busy = {"n1": {"gpus": ["gpu0", "gpu1", "gpu2.0"]}}
    assert names(cluster.place(1, busy=busy, **ONE_GPU)) == ["n2"]
    busy = {"n[1-2]": busy["n1"]}
    assert list(map(gpus, cluster.place(2, busy=busy, **ONE_GPU).hosts)) == [["gpu3.0"]] * 2


def test_select_keeps_off_hosts_that_stopped_reporting(site):
    _, cluster, fabric = site
    stale = carto.Cluster(cluster.entries, stale={"n1"})
    client = client_for(Snapshot(loaded_cluster=stale, loaded_fabric=fabric))
    assert client.post("/v1/fabric/select", json={"count": 2}).json()["hosts"] == "n[3-4]"
    assert client.post("/v1/fabric/select", json={"count": 8}).json()["faulty"] == ["n1"]
    assert client.post("/v1/cluster/place", json={"count": 8}).status_code == 409


def test_http_the_command_and_python_agree(site, served, tmp_path):
    root, cluster, fabric = site
    busy = {"n2": {"gpus": ["gpu0"], "cpus": "0"}, "gone": {}}
    (tmp_path / "busy").write_text("\ufeff" + json.dumps(busy))
    job = {"ranks": 2, "parallel": "pp=2, TP=2, dp=2", "busy": busy, "within": 4, **ONE_GPU}
    answer = served.post("/v1/cluster/place", json={"count": 4, **job}).json()
    assert answer == to_builtins(cluster.place(4, fabric=fabric, **job))
    assert [group["name"] for group in answer["groups"]] == ["tp", "dp", "pp"]
    assert answer["notes"] == ["busy names hosts that have no record: gone"]
    words = ["cluster", "place", 4, "-g", 1, "--parallel", job["parallel"], "--within", 4]
    words += "--busy", tmp_path / "busy", "--hosts", root / "hosts"
    words += "--fabric", root / "topology.conf"
    assert json.loads(carto_command(*words, "--json").stdout) == answer
    listed = carto_command(*words, "--format", "hosts")
    assert listed.stdout.split() == [host["name"] for host in answer["hosts"]]
    assert "gone" in listed.stderr


@pytest.mark.parametrize(
    ("job", "status", "words"),
    [
        ({"count": 9}, 409, "only 8 of the 8 candidates"),
        ({"count": 3, "within": 2}, 409, "within 2 cables; the most that are is 2"),
        ({"count": 2, "within": 0}, 409, "within 0 cables"),
        ({"count": 2, "within": "nvlink"}, 409, "none of them is known to be in one"),
        ({"gpus_per_rank": 5}, 409, "not n[1-8]: 1 rank of 5 GPUs cannot fit"),
        ({"candidates": "x1"}, 409, "not x1: the host has no record"),
        ({"within": "leaf"}, 422, "within"),
        ({"parallel": "dp=3"}, 422, "the sizes multiply to 3, but 1 host of 1 rank make 1"),
        ({"parallel": "dp"}, 422, "'dp' is not like dp=16"),
        ({"parallel": "dp=1,DP=1"}, 422, "'dp' is named twice"),
        ({"parallel": "dp=1:star"}, 422, "'star' is not one of ring"),
        ({"parallel": "dp=1:ring:1e999"}, 422, "parallel"),
        ({"parallel": [{"name": "x", "size": 1}]}, 422, "'x' needs a pattern"),
        ({"parallel": "tp=1,dp=1", "order": "dp"}, 422, "lacks 'tp'"),
        ({"order": "tp"}, 422, "give parallel too"),
        ({"busy": {"n1": {"gpus": ["gpu9"]}}}, 422, "busy: n1: no node is called 'gpu9'"),
        ({"busy": {"n1": {"gpus": ["3"]}}}, 422, "give a name such as gpu3"),
        ({"busy": {"n1": {"nics": ["gpu0"]}}}, 422, "'gpu0' is not a port"),
        ({"busy": {"n1": {"cpus": "3-1"}}}, 422, "busy: n1: cpus: '3-1'"),
        ({"busy": {"n1": {"gpu": []}}}, 422, "unknown field `gpu`"),
        ({"busy": {"n1": {}, "N1": {}}}, 422, "'n1' is there twice"),
    ],
    ids=str,
)
def test_what_cannot_be_met_says_why(served, job, status, words):
    reply = served.post("/v1/cluster/place", json={"count": 1} | job)
    assert (reply.status_code, words in reply.json()["detail"]) == (status, True), reply.text
    assert code_of(reply)


def test_python_names_a_wrong_keyword(site):
    with pytest.raises(carto.BadInput, match="unknown field `gpus`"):
        site[1].place(1, gpus=2)
    with pytest.raises(carto.BadInput, match=r"carto\.load_fabric"):
        site[1].fit(fabric="topology.conf")
