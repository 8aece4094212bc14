"""Each parser with its seeds. A target may raise CartoError, and nothing else."""

import io
import os
import re
import tarfile
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

import msgspec

import carto
from carto import cpuset, hostlist
from carto.formats.host import graph_json
from carto.inputs.process_graph import load_process_graph
from carto.queries import check, cluster, cluster_place, export, fabric, host, picture, plan, status
from carto.queries.fabric_export import fabric_export
from carto.queries.snapshot import Snapshot
from tests.support.machines import NODE, Machine

EXAMPLES = Path(__file__).parents[2] / "examples"
GUEST = carto.load(EXAMPLES / "guest.xml", overlay=EXAMPLES / "guest-topo.xml")

_NCCL = b"""<system version="1">
<cpu numaid="0" affinity="0000000f">
<pci busid="0000:01:00.0" class="0x030200" vendor="0x10de" device="0x2330" link_width="16">
<gpu sm="90">
<nvlink target="0000:02:00.0" count="6" tclass="0x030200"/>
<nvlink target="0000:09:00.0" count="2" tclass="0x068000"/>
</gpu></pci>
<pci busid="0000:02:00.0" class="0x030200"><gpu gcn="910"/></pci>
<pci busid="0000:03:00.0" class="0x020700" link_speed="16 GT/s">
<nic><net name="mlx5_0" port="1" speed="200000"/></nic>
</pci>
<nic><net name="eth0" port="0" speed="25000"/></nic>
</cpu></system>"""
_DRIVERS = b"""
carto-live/nvml/0000:01:00.0 {"minor":0,"links":[{"remote":"switch","version":3,"mb_s":25781}]}
proc/driver/nvidia/gpus/0000:01:00.0/information GPU UUID: GPU-01|Device Minor: 0
sys/class/kfd/kfd/topology/nodes/1/properties location_id 40|drm_render_minor 128
sys/class/kfd/kfd/topology/nodes/2/properties location_id 48|domain 0|simd_count 1
sys/class/kfd/kfd/topology/nodes/1/io_links/0/properties type 11|node_to 2|max_bandwidth 50000
sys/devices/system/node/node2/access0/initiators/node0 ->../../../node0
sys/devices/system/node/node2/access0/initiators/read_bandwidth 1000
sys/class/net/vlan7/uevent DEVTYPE=vlan
sys/class/net/vlan7/lower_bond0 ->../bond0
sys/class/net/ib0/type 32
sys/class/net/ib0/dev_id 0x0
sys/class/net/ib0/device ->../../../devices/pci0000:00/0000:00:02.0"""
_BLOCKS = b"BlockName=a Nodes=n[1-2]\nBlockName=b Nodes=n[3-4]\nBlockSizes=2,4\n"
_YAML = [
    b"- topology: t\n  " + body + b"\n- {topology: f, flat: true}\n"
    for body in (
        b"tree:\n    switches:\n    - {switch: a, nodes: &n 'n[1-4]'}\n"
        b"    - {switch: b, nodes: *n}\n    - {switch: c, children: [a, b]}",
        b"block: {block_sizes: [1, 2], blocks: [{block: a, nodes: n1}, {block: b, nodes: n2}]}",
        b"ring: {rings: [{ring: a, nodes: 'n[1-5]'}, {ring: b, nodes: m1}]}",
        b"torus3d: {toruses: [{name: a, dims: {x: 2, y: 3, z: 2}, regions: "
        b"[{anchor: {x: 1}, dims: {x: 1, y: 2, z: 2}, nodes: 'n[1-4]'}]}]}",
    )
]
_PORTS = (
    b"CA 1 1 0x11 4x EDR - SW 2 1 0x20 ( 'n1 mlx5_0' - 'leaf' )\n"
    b"SW 2 2 0x20 4x HDR - CA 3 1 0x12 ( 'leaf' - 'n2 mlx5_0' )\n"
)
_PROFILE = (
    b"# POINT TO POINT\nE\t0\t1\t80 bytes\t2 msgs sent\t0,2\n# OSC\nR\t0\t1\t9 bytes\t1 msgs sent\n"
    b"# COLLECTIVES\nD\tMPI_COMM_WORLD\tprocs: 0,1\nA2A\t0\t0 bytes\t0 msgs sent\n"
    b"[1,1]<stderr>:# POINT TO POINT\n[1,1]<stderr>:# COLLECTIVES\nA2A\t1\t0 bytes\t0 msgs sent\n"
)


def _ask(snapshot, query, **values):
    with suppress(carto.CartoError):
        answer = query.answer(snapshot, query.parse(values))
        for format in set(query.formats.values()):
            with suppress(carto.CartoError):
                format.encode(answer)


def _some(graph):
    names = [node.name for node in graph.nodes()]
    return names[:: len(names) // 3 + 1] + names[-1:]


def ask_host(loaded):
    ask = partial(_ask, Snapshot(loaded_host=loaded))
    for query in (status.summary, host.nodes, host.matrix, check.check, picture.picture):
        ask(query)
    ask(export.graph)
    for name in (names := _some(loaded)):
        ask(host.find_node, name=name)
        ask(host.distance, to=names[-1], **{"from": name})
        ask(host.distances, **{"from": name})
    ask(host.nearest, cpus="0", type="nic")
    ask(plan.plan, ranks=1)
    ask(plan.plan, ranks=3, oversubscribe=True)
    with suppress(carto.CartoError):
        loaded.graph("gpu")
        carto.diff(loaded, GUEST)
        carto.diff(GUEST, loaded)
    saved = msgspec.json.encode(loaded.graph()).decode()
    try:
        graph_json.read(saved)
    except carto.CartoError as error:
        raise AssertionError(f"carto refuses its own export: {error}") from None


def ask_fabric(loaded):
    ask = partial(_ask, Snapshot(loaded_fabric=loaded))
    for query in (fabric.fabric_nodes, fabric_export, fabric.fabric_check):
        ask(query)
    for name in (names := _some(loaded)):
        ask(fabric.fabric_find_node, name=name)
        ask(fabric.fabric_distance, to=names[0], **{"from": name})
        ask(fabric.fabric_distances, **{"from": name})
    for count in (1, 3):
        ask(fabric.fabric_select, count=count)
    ask(fabric.fabric_select, count=2, candidates=names[:2])


def _file(use):
    def target(data):
        with NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            use(file.name)

    return target


_host = _file(lambda path: ask_host(carto.load(path)))


@_file
def _nccl(path):
    ask_host(carto.load(path))
    with suppress(carto.CartoError):  # a sound file may be another machine's
        ask_host(carto.load(EXAMPLES / "guest.xml", overlay=path))


@_file
def _fabric(path):
    ask_fabric(carto.load_fabric(path))
    with suppress(carto.CartoError):  # a torus joins no switches
        ask_fabric(carto.load_fabric(path, EXAMPLES / "fabric.ibnetdiscover"))


def _cluster(data):
    """A record beside a sound one may share its hardware, and is then checked less."""
    with TemporaryDirectory() as folder:
        Path(folder, "n01.json").write_bytes(_json(GUEST))
        Path(folder, "n02.json").write_bytes(data)
        snapshot = Snapshot(loaded_cluster=carto.load_cluster(folder))
        for query in (cluster.hosts, cluster.outliers):
            _ask(snapshot, query)
        _ask(snapshot, cluster_place.fit, ranks=1)
        _ask(snapshot, cluster.distance, to="n02/gpu0", **{"from": "n01/gpu0"})
        ask_host(cluster.host_snapshot(snapshot, "n02").host)


def _monitoring(data):
    """As one file, and as a file for each rank."""
    with TemporaryDirectory() as folder:
        for rank, text in enumerate(data.split(b"# POINT TO POINT")[1:]):
            Path(folder, f"app.{rank}.prof").write_bytes(text)
        with suppress(carto.CartoError):
            load_process_graph(folder)
    _file(load_process_graph)(data)


def _cpus(data):
    text = data.decode(errors="replace")
    for parse in (cpuset.parse_list, cpuset.parse_mask):
        with suppress(carto.CartoError):
            ids = parse(text)
            assert max(ids, default=0) <= cpuset.MAX_ID
            assert cpuset.parse_list(cpuset.format_list(ids)) == ids


def _hosts(data):
    names = hostlist.expand(data.decode(errors="replace"), 10_000)
    assert hostlist.expand(hostlist.compress(names)) == names


def archive(listing):
    """A tar file from lines of `path content` and `path ->target`. A | in content ends a line."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as tar:
        for line in listing.splitlines():
            path, _, content = line.partition(b" ")
            member = tarfile.TarInfo(os.fsdecode(path))
            if content.startswith(b"->"):
                member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(content[2:])
            else:
                member.size, content = len(content), content.replace(b"|", b"\n")
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@cache
def _listing():
    with TemporaryDirectory() as root:
        machine = Machine(root, sockets=2, cores=2)
        machine.pci("00:01.0/01:00.0", "gpu", 0, (16, 16))
        machine.rdma("mlx5_0", machine.pci("00:02.0", "infiniband", 1, (16, 8)))
        machine.ethernet("eth0", machine.pci("00:03.0", "ethernet"))
        machine.pci("00:05.0", "amd-gpu", 1)
        machine.pci("00:06.0", "amd-gpu", 1)
        machine.bond("bond0", ["eth0"], 100)
        machine.write(machine.folders[machine.pci("00:04.0", "nvme", 0)] + "/nvme/nvme0", model="m")
        machine.write(NODE, online="0-2")
        for node, row in enumerate(["10 20 30", "20 10 30", "30 30 10"]):
            machine.write(f"{NODE}/node{node}", distance=row)
        lines = [
            f"{path.relative_to(root)} "
            + (f"->{os.readlink(path)}" if path.is_symlink() else path.read_text().strip())
            for path in sorted(Path(root).rglob("*"))
            if (path.is_symlink() or path.is_file())
            and not re.search("index[012]|config|map$|siblings$", str(path))
        ]
    return "\n".join(lines).encode() + _DRIVERS


def _examples(*names):
    return [(EXAMPLES / name).read_bytes() for name in names]


def _json(graph):
    return msgspec.json.encode(graph.graph()).replace(b"},{", b"},\n{")


TARGETS = {
    "hwloc": (_host, _examples("guest.xml")),
    "nccl": (_nccl, [_NCCL, *_examples("guest-topo.xml")]),
    "carto": (_host, _examples("board.carto")),
    "json": (_host, [_json(GUEST), _json(carto.load(EXAMPLES / "board.carto"))]),
    "tar": (
        _host,
        [archive(b"sys/devices/system/cpu/online 0-1\nsys/class/net/a ->" + b"b" * 120)],
    ),
    "sysfs": (lambda data: _host(archive(data)), [_listing()]),
    "cluster": (_cluster, [_json(GUEST)]),
    "cpus": (_cpus, [b"0-3,8", b"00000001,0000010f"]),
    "hosts": (_hosts, [b"n[08-10],login r[1-2]n[1,3]"]),
    "conf": (_fabric, [*_examples("topology.conf"), _BLOCKS, b"RingName=r Nodes=n[1-5]"]),
    "yaml": (_fabric, _YAML),
    "ibnetdiscover": (_fabric, [*_examples("fabric.ibnetdiscover"), _PORTS]),
    "metis": (_file(load_process_graph), [*_examples("ring.graph"), b"2 1 011\n1 2 5\n1 1 5\n"]),
    "mtx": (_file(load_process_graph), _examples("traffic.mtx")),
    "monitoring": (_monitoring, [_PROFILE, b"0 5 1 0 0 \n" * 5, *_examples("exchange.prof")]),
}

_WORD = re.compile(rb"[\w.:-]+")
_EDGES = [
    *b"0 1 2 -1 255 65535 65536 4294967296 1e308 1e-320 nan inf null true [] {} \xff \0".split(),
    *(b"", b"9" * 19, b"9" * 400, b"9" * 5000, "\u00b2".encode(), "\u0663".encode()),
]


def mutate(data, random):
    """Change a word or a line. Changes to bytes rarely get past a format's syntax."""
    words, lines = list(_WORD.finditer(data)), data.split(b"\n")
    if words and random.random() < 0.7:
        word = random.choice(words)
        alike = [other[0] for other in words if _before(other) == _before(word)]
        new = random.choice(random.choice([_EDGES, alike, alike, [random.choice(words)[0]]]))
        return data[: word.start()] + new + data[word.end() :]
    line = lines.pop(place := random.randrange(len(lines)))
    for _ in range(random.randrange(3)):
        lines.insert(random.choice([place, random.randint(0, len(lines))]), line)
    return b"\n".join(lines)


def _before(word):
    return word.string[max(word.start() - 5, 0) : word.start()]
