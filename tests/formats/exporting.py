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
    # The file names no ports, so a port comes back as its card.
    gpus = [gpu.pci for gpu in host.nodes("gpu")]
    nics = [n.pci for n in host.nodes("nic") if n.pci and not n.details.physical_function]
    for address in gpus + nics:
        before, after = host.find_node(address), again.find_node(address)
        assert after.numa == before.numa
    for gpu in gpus:
        for other in gpus + nics:
            before, after = host.distance(gpu, other), again.distance(gpu, other)
            # The format has no host bridges, and the file leaves links between GPUs to NCCL.
            if before.path_class != "NVL":
                assert after.path_class == {"NODE": "PHB"}.get(before.path_class, before.path_class)
