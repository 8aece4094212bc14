import json
import tarfile

import pytest
from msgspec.structs import replace

import carto
from carto.queries.cluster import HOST_QUERIES, host_route
from carto.queries.snapshot import ScanHealth, Snapshot
from tests.support.clusters import adapter, guid, individual, save
from tests.support.fabrics import Dump
from tests.support.serving import carto_command, client_for
from tests.support.shared import CORPUS, needs_shared


@pytest.fixture(scope="module")
def options(tmp_path_factory, kinds):
    """n1 and n2 are on the fabric by GUID alone, n3 by name, and n4 to n6 not at all."""
    root = tmp_path_factory.mktemp("cluster")
    folder = save(root / "hosts", kinds["server"], 1, 2)
    for number, kind in {3: "far", 4: "close", 5: "narrow"}.items():
        save(folder, kinds[kind], number)
    (folder / "n6.json").write_text("{")
    dump = Dump(adapter(1, -2))  # two switches come first, and then n1's adapters
    dump.link("rail0", "rail1")
    for name in "xy":
        for rail in range(2):
            dump.adapter(f"{name} mlx5_{rail}", f"rail{rail}", rate="4xNDR")
        for _ in range(62):  # uses up the GUIDs before the next host's
            dump.adapter("")
    dump.adapter("n3 mlx5_0", "rail0", rate="4xEDR")
    (root / "fabric").write_text(dump.text())
    return "--hosts", folder, "--fabric", root / "fabric"


@pytest.fixture(scope="module")
def served(options):
    cluster, fabric = carto.load_cluster(options[1]), carto.load_fabric(options[3])
    return client_for(Snapshot(loaded_cluster=cluster, loaded_fabric=fabric))


def test_the_list(served):
    answer = served.get("/v1/cluster/hosts").json()
    hosts = answer["hosts"]
    assert [host["fabric"] for host in hosts] == ["x", "y", "n3", None, None]
    assert hosts[0]["hardware"] == hosts[1]["hardware"] != hosts[2]["hardware"]
    assert [error["node"] for host in hosts for error in host["errors"]] == ["gpu0"]
    assert [one["host"] for one in answer["unreadable"]] == ["n6"]
    assert served.get("/v1/cluster/hosts/N2").json() == hosts[1]


def test_each_host_query_answers_as_that_host_alone_would(served, kinds):
    paths = served.get("/openapi.json").json()["paths"]
    asked = {"distance": "from=gpu0&to=nvme3", "distances": "from=nvme0", "nearest": "cpus=0"}
    for number in (1, 2):
        alone = client_for(
            Snapshot(loaded_host=carto.Host.from_graph(individual(kinds["server"], number)))
        )
        for query in HOST_QUERIES:
            names = [
                p["name"] for p in paths[host_route(query)][query.method.lower()]["parameters"]
            ]
            assert "host" in names
            assert "pid" not in names
            tail = query.path.removeprefix("/v1/").replace("{name}", guid(adapter(number, 3) + 1))
            tail += f"?{asked.get(tail, '')}"
            body = {"ranks": 2} if query.method == "POST" else None
            ours = served.request(query.method, f"/v1/cluster/hosts/n{number}/{tail}", json=body)
            theirs = alone.request(query.method, f"/v1/{tail}", json=body)
            assert ours.status_code == 200, ours.text
            unlike = dict.fromkeys(["generation", "scan"])
            assert ours.json() | unlike == theirs.json() | unlike


@pytest.mark.parametrize(
    ("path", "status", "detail"),
    [
        ("hosts/n9/nodes", 404, "no host is called 'n9'; close matches"),
        ("hosts/n6/nodes", 409, "n6.json: line 1"),
        (f"hosts/n1/nodes/{guid(adapter(2, 0))}", 404, "no node"),
        ("hosts/n1/nearest?pid=1", 409, "live machine"),
        ("hosts/n1/nodes?host=n2", 422, "unknown parameter"),
        ("distance?from=n1/gpu9&to=n2", 404, "gpu9"),
    ],
)
def test_errors(served, path, status, detail):
    response = served.get(f"/v1/cluster/{path}")
    assert response.status_code == status
    assert detail in response.json()["detail"]


def test_without_a_cluster(client):
    assert "--hosts" in client.get("/v1/cluster/hosts/n1/nodes").json()["detail"]


@pytest.mark.parametrize(
    ("source", "target", "cables", "gbps", "through"),
    [
        ("n1/gpu0", "n2/gpu0", 2, 400, "n1/mlx5_0:1 rail0 n2/mlx5_0:1"),
        ("n1/gpu0", "n2/gpu1", 3, 200, "n1/mlx5_0:1 rail0 rail1 n2/mlx5_1:1"),
        ("n1/gpu1", "n2", 2, 400, "n1/mlx5_1:1 rail1 n2"),
        ("n3/gpu0", "n1/gpu0", 2, 100, "n3/mlx5_0:1 rail0 n1/mlx5_0:1"),
        ("n1", "n2", 2, 400, "n1 rail0 n2"),
        ("n1/gpu0", "n1/nvme0", 0, 63.02, "n1/gpu0"),
        ("n1/mlx5_5", "n2", None, None, ""),  # that port is not in the dump
        ("n3/eth0", "n2", None, None, ""),
        ("n1/gpu0", "n4/gpu0", None, None, ""),
    ],
)
def test_distances_between_hosts(served, source, target, cables, gbps, through):
    way = served.get(f"/v1/cluster/distance?from={source}&to={target}").json()
    assert (way["distance"], way["bandwidth_gbps"]) == (cables, gbps)
    assert through in " ".join(way["path"])


def test_a_port_bounds_the_way_where_the_fabric_tells_no_speed(tmp_path, kinds):
    (tmp_path / "topology.conf").write_text("SwitchName=leaf Nodes=n[1-2]\n")
    cluster = carto.load_cluster(save(tmp_path / "hosts", kinds["server"], 1, 2))
    fabric = carto.load_fabric(tmp_path / "topology.conf")
    client = client_for(Snapshot(loaded_cluster=cluster, loaded_fabric=fabric))
    assert client.get("/v1/cluster/distance?from=n1&to=n2").json()["bandwidth_gbps"] == 400


@pytest.mark.parametrize(
    ("job", "able", "refused", "reason"),
    [
        ({}, "n[1-5]", "n6", "unreadable"),
        ({"gpus_per_rank": 1}, "n[1-4]", "n5", "pcie-narrow: the PCIe link of gpu0"),
        ({"gpus_per_rank": 1, "nic_class": "PIX"}, "n[1-2,4]", "n3", "0 of 1 GPUs have a port"),
        ({"gpus_per_rank": 2}, "n[1-2]", "n4", "2 GPUs cannot fit in 1"),
        ({"gpus_per_rank": 2, "gpu_class": "NVL"}, "", "n1", "among a rank's GPUs is NODE"),
        ({"gpus_per_rank": 1, "cores_per_rank": 6, "cpu_class": "NODE"}, "", "n4", "is SYS"),
        ({"ranks": 8}, "n[3-5]", "n6", "unreadable"),
        ({"candidates": "N2,n[8-9]"}, "n2", "n9", "no record"),
    ],
)
def test_fit(served, job, able, refused, reason):
    answer = served.post("/v1/cluster/fit", json=job).json()
    assert answer["hosts"] == able
    assert reason in answer["refused"][refused]


def test_the_commands_give_the_http_answers(served, options):
    for words, status, response in (
        (["hosts"], 1, served.get("/v1/cluster/hosts")),
        (["outliers"], 1, served.get("/v1/cluster/outliers")),
        (["distance", "n1", "n3"], 0, served.get("/v1/cluster/distance?from=n1&to=n3")),
        (["distance", "n1", "n4"], 1, served.get("/v1/cluster/distance?from=n1&to=n4")),
        (["fit", "8"], 0, served.post("/v1/cluster/fit", json={"ranks": 8})),
    ):
        assert json.loads(carto_command("cluster", *words, *options, "--json").stdout) == (
            response.json()
        )
        assert carto_command("cluster", *words, *options).exit_code == status


@needs_shared
def test_a_real_cluster_with_two_subnets(tmp_path):
    with tarfile.open(CORPUS / "other/netloc-plafrim2.txz") as archive:
        archive.extractall(tmp_path, [m for m in archive if m.isfile() and ".." not in m.name])
    cluster = carto.load_cluster(tmp_path / "plafrim2/hwloc")
    fabric = carto.load_fabric(*tmp_path.glob("plafrim2/ib-raw/ib-subnet-*"))
    real = client_for(Snapshot(loaded_cluster=cluster, loaded_fabric=fabric))
    hosts = {host["name"]: host for host in real.get("/v1/cluster/hosts").json()["hosts"]}
    assert len(hosts) == 118
    assert hosts["mistral03"]["fabric"].startswith("H-")  # only its GUID is in the dump

    def cables(source, target):
        return real.get(f"/v1/cluster/distance?from={source}&to={target}").json()["distance"]

    assert (
        cables("miriel001/cpu0", "miriel050") == fabric.distance("miriel001", "miriel050").distance
    )
    assert cables("sirocco01/gpu0", "miriel003/numa1") == 4
    assert cables("mistral03", "mistral04") == 2
    assert cables("mistral03", "miriel001") is None  # on different subnets
    assert cables("souris", "miriel001") is None  # on neither
    # These files are copies of miriel008's, GUID and all, so they join by name.
    assert (cables("miriel078", "miriel079"), cables("miriel078", "miriel001")) == (2, 4)
    odd = {one["host"]: one for one in real.get("/v1/cluster/outliers").json()["outliers"]}
    assert list(odd) == ["mirage02", "mirage06", "mirage07", "mirage08"]
    assert odd["mirage08"]["differences"][0]["change"] == "missing"


def between(folder, fabric, graph, **port):
    """The way from n1's first GPU to n2's, after changing the port beside that GPU on n1."""
    save(folder, graph, 2)
    nodes = [
        replace(node, usable=port.get("state") != "down", details=replace(node.details, **port))
        if node.name == "mlx5_0:1"
        else node
        for node in graph.nodes
    ]
    cluster = carto.load_cluster(save(folder, replace(graph, nodes=nodes), 1))
    client = client_for(Snapshot(loaded_cluster=cluster, loaded_fabric=carto.load_fabric(fabric)))
    return client.get("/v1/cluster/distance?from=n1/gpu0&to=n2/gpu0").json()


def test_a_port_that_is_down_is_no_way_out_though_its_cable_is_known(tmp_path, options, kinds):
    assert "n1/mlx5_1:1" in between(tmp_path, options[3], kinds["server"], state="down")["path"]


def test_one_flow_over_a_bond_gets_one_members_speed(tmp_path, options, kinds):
    assert between(tmp_path, options[3], kinds["server"], flow_gbps=200)["bandwidth_gbps"] == 200


def test_no_host_is_healthy_while_the_fabric_may_be_old(options):
    cluster, fabric = carto.load_cluster(options[1]), carto.load_fabric(options[3])

    def verdicts(error):
        scan = ScanHealth(cluster.records[0].updated, error)
        client = client_for(Snapshot(loaded_cluster=cluster, loaded_fabric=fabric, scan=scan))
        return {host["verdict"] for host in client.get("/v1/cluster/hosts").json()["hosts"]}

    assert "healthy" in verdicts(None) - verdicts("the file is gone")
