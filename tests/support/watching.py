"""Watching a running server while its machine changes."""

import json
import threading
import time
from contextlib import contextmanager
from urllib.request import urlopen


def get(url):
    with urlopen(url, timeout=10) as response:
        return json.load(response)


def seconds_until(condition, timeout_s=20):
    start = time.monotonic()
    while not condition():
        assert time.monotonic() - start < timeout_s, "it never happened"
        time.sleep(0.05)
    return time.monotonic() - start


def assert_whole(graph):
    """No link dangles, every CPU has its core, and no PCI function was read in part."""
    nodes = {node["name"]: node for node in graph["nodes"]}
    assert {link[end] for link in graph["links"] for end in ("from", "to")} == set(nodes)
    in_cores = {link["from"] for link in graph["links"] if nodes[link["to"]]["type"] == "core"}
    assert {name for name, node in nodes.items() if node["type"] == "cpu"} <= in_cores
    assert all(node["details"]["vendor_id"] for node in nodes.values() if node["pci"])
    assert not [warning for warning in graph["warnings"] if warning.startswith("unreadable")]


@contextmanager
def polling(url, pause=0.02):
    """Yields the graphs that a client sees meanwhile, and fails on an error or a partial one."""
    graphs, failures, done = [], [], threading.Event()

    def poll():
        try:
            while True:
                graphs.append(get(f"{url}/v1/graph"))
                assert_whole(graphs[-1])
                if done.wait(pause):
                    return
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        seconds_until(lambda: graphs or failures)
        yield graphs
    finally:
        done.set()
        thread.join()
    assert not failures, (failures, graphs[-1:])


def next_event(stream):
    """Reads up to the blank line that ends it, and skips keep-alive comments."""
    data = next(line[5:] for line in stream if line.startswith(b"data:"))
    while stream.readline().strip():
        pass
    return json.loads(data)
