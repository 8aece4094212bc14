"""A fragmented synthetic cluster for groups of pods, and a judge of where they landed."""

import random
from collections import Counter

from tests.support.fabrics import tree_conf

LEAF_HOSTS, JOB_PODS, JOBS = 8, 4, 12
TOPOLOGY = tree_conf(3, 6, LEAF_HOSTS)
HOSTS = [f"n{number}" for number in range(1, 18 * LEAF_HOSTS + 1)]

# The free hosts of each leaf. In the first, all the jobs fit under leaves, with no room to spare.
JUST_ENOUGH = 8, 8, 7, 6, 5, 5, 4, 4, 4, 4, 3, 3, 3, 2, 2, 1, 1, 0
ONE_EMPTY_LEAF = 8, 3, 3, 3, 3, 3, 3, 2, 2, 2, 2, 2, 1, 1, 1, 1, 0, 0


def leaf_of(host):
    return (int(host[1:]) - 1) // LEAF_HOSTS


def free_hosts(counts, seed):
    chance = random.Random(seed)
    return [
        host
        for leaf, count in enumerate(chance.sample(counts, len(counts)))
        for host in chance.sample(HOSTS[leaf * LEAF_HOSTS :][:LEAF_HOSTS], count)
    ]


def is_split(hosts):
    return len(set(map(leaf_of, hosts))) > 1


def needlessly_split(free, jobs):
    """How many of the jobs span leaves, though those before them had left a leaf with room."""
    room, count = Counter(map(leaf_of, free)), 0
    for hosts in jobs:
        count += is_split(hosts) and max(room.values()) >= len(hosts)
        room.subtract(map(leaf_of, hosts))
    return count
