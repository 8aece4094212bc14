"""A seeded evolutionary search, which scores a whole generation of genomes in one call."""

from collections.abc import Callable, Sequence

import numpy as np

from carto.mapping.arrays import Array
from carto.process.factors import divisors

_DRAWS = 1 << 9


def evolve(
    pools: Sequence[Sequence[int]],
    score: Callable[[Array], Array],
    population: int,
    generations: int,
    seed: int = 0,
) -> Array:
    """Genomes with distinct scores, lowest first. Each is a column with a gene from each pool."""
    rng = np.random.default_rng(seed)
    genes = len(pools)
    table = np.array([np.take(pool, np.arange(_DRAWS) * len(pool) // _DRAWS) for pool in pools])
    rows = np.arange(genes)[:, None] * _DRAWS

    def fresh(count: int) -> Array:
        return np.asarray(table.take(rows + rng.integers(_DRAWS, size=(genes, count))))

    genomes = fresh(3 * population)
    scores = score(genomes)
    for generation in range(generations + 1):
        # Keeping one genome for each score, the newest, stops the survivors from all being alike.
        _, best = np.unique(scores.astype(np.float32), return_index=True)
        genomes, scores = genomes[:, best[: population // 4]], scores[best[: population // 4]]
        if generation < generations:
            parents = genomes[:, (len(scores) * rng.random(population) ** 3).astype(int)]
            rate = rng.integers(3, 8, population) / (genes + 4)
            young = np.where(rng.random(parents.shape) < rate, fresh(population), parents)
            genomes, scores = np.hstack([young, genomes]), np.concatenate([score(young), scores])
    return genomes


def factor_pool(most: int, multiples: Sequence[int]) -> list[int]:
    """Numbers up to `most` to draw from: small ones, and divisors of `multiples`, most often."""
    exact = [d for multiple in multiples for d in divisors(multiple) if d <= most]
    spread = np.geomspace(1, most + 0.99, 64).astype(int).tolist()
    return sorted(spread + exact * (1 + 64 // len(exact)))
