"""CTF's torus folding: the shapes that a group of ranks can take, and moving between them.

A shape is a sequence of lengths. Unlike in MPI, the first coordinate varies fastest.
"""

from carto.folding.choice import Proposal, best, find
from carto.folding.edge_map import ChainLink, can_morph, free_dims, morph
from carto.folding.machines import physical
from carto.folding.shapes import factorizations, peel, peel_permutations
from carto.folding.topology import Group, Topology

# The class has a longer name because OpenAPI names schemas by class, and graphs have a Link too.
Link = ChainLink

__all__ = [
    "ChainLink",
    "Group",
    "Link",
    "Proposal",
    "Topology",
    "best",
    "can_morph",
    "factorizations",
    "find",
    "free_dims",
    "morph",
    "peel",
    "peel_permutations",
    "physical",
]
