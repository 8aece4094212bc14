"""Large synthetic fabrics.

The peer is networkx's search of the same cables. It has less to do: it finds no bandwidth, and on
several rails it takes shortcuts through hosts.
"""

import random
import subprocess
import sys
from itertools import cycle

import networkx

import carto
from benchmarks.measure import Figure, medians, ms
from carto.hostlist import compress
from tests.support.fabrics import fat_tree, tree_conf

# VmHWM, because getrusage would count the memory of the process that starts this one.
LOAD = """
import re, sys, time
start = time.perf_counter()
import carto
fabric = carto.load_fabric(sys.argv[1])
seconds = time.perf_counter() - start
fabric.distance("n1", "n9999")
first = time.perf_counter() - start - seconds
print(seconds, first, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def figures(name, path, goals):
    seconds, first, kib = subprocess.check_output([sys.executable, "-c", LOAD, path]).split()
    loaded = (
        f"{ms(float(seconds))}, {int(kib) / 1024:.0f} MB; its first distance {ms(float(first))}"
    )
    yield Figure(f"load {name}", loaded, goal=goals[0])

    fabric, chance = carto.load_fabric(path), random.Random(1)
    hosts = [node.name for node in fabric.nodes("host")]
    graph = networkx.Graph((link.source, link.target) for link in fabric.links)
    pairs = cycle([chance.sample(hosts, 2) for _ in range(101)])
    ours, theirs = medians(
        lambda: fabric.distance(*next(pairs)),
        lambda: networkx.shortest_path(graph, *next(pairs)),
        repeats=101,
    )
    peer, ratio = f"networkx {ms(theirs)}", f"{theirs / ours:.1f}x as fast"
    yield Figure("  one distance", ms(ours), peer, ratio, goals[1])

    some = chance.sample(hosts, 5000)
    ours, theirs = medians(
        lambda: fabric.hops(chance.choice(hosts), some),
        lambda: networkx.single_source_shortest_path_length(graph, chance.choice(hosts)),
    )
    peer, ratio = f"networkx {ms(theirs)}", f"{theirs / ours:.1f}x as fast"
    yield Figure("  from one host to 5,000", ms(ours), peer, ratio)

    half = compress(host for host in hosts if chance.random() < 0.5)
    (first,) = medians(lambda: fabric.select(1024), repeats=1)
    whole, scattered = medians(lambda: fabric.select(1024), lambda: fabric.select(1024, half))
    yield Figure("  select 1,024 of all", f"{ms(whole)}; the first {ms(first)}", goal=goals[2])
    yield Figure("  select 1,024 of a random half", ms(scattered), goal=goals[2])


def run(scratch):
    tree, dump = scratch / "topology.conf", scratch / "ibnetdiscover"
    tree.write_text(tree_conf(5, 25, 25, 32))
    yield from figures("a tree of 100,000 hosts", tree, ("3 s, 300 MB", "1 ms", "100 ms"))
    text = fat_tree(pods=64, leaves=8, hosts=32, spines=32, cores=32, rails=4).text()
    dump.write_text(text.replace("4xHDR", "1xHDR", 1))  # without a slow cable, checking is quicker
    yield from figures("a fat tree of 16,384 hosts on 4 rails", dump, ("1 s", "", ""))
