"""Writing a host out and reading it back."""

import carto
from carto.queries.export import graph


def export(host, format, **extent):
    text = graph.format(format).render(host.graph(**extent))
    return text.decode() if isinstance(text, bytes) else text


def read(folder, text, **options):
    path = folder / "input"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return carto.load(path, **options)


def codes(host):
    return {warning.partition(":")[0] for warning in host.warnings}


def assert_round_trips(host, folder):
    assert read(folder, export(host, "json")).graph() == host.graph()

    text = export(host, "nccl")
    again = read(folder, text)
    assert export(again, "nccl") == text
    assert {n.name: n.cpus for n in again.nodes("memory") if n.cpus} == {
        n.name: n.cpus for n in host.nodes("memory") if n.cpus
    }
    gpus = [gpu.name for gpu in host.nodes("gpu")]
    ports = [n.name for n in host.nodes("nic") if n.pci and n.usable]
    ports = [name for name in ports if not host.find_node(name).details.physical_function]
    for name in gpus + ports:
        before, after = host.find_node(name), again.find_node(name)
        assert (after.pci, after.numa) == (before.pci, before.numa)
    for name in ports:
        assert again.find_node(name).details.speed_gbps == host.find_node(name).details.speed_gbps
    for gpu in gpus:
        for other in gpus + ports:
            before, after = host.distance(gpu, other), again.distance(gpu, other)
            # The format has no host bridges.
            assert after.path_class == {"NODE": "PHB"}.get(before.path_class, before.path_class)
            if before.path_class == "NVL" and "<nvlink" in text:
                assert after.bandwidth_gbps == before.bandwidth_gbps
