"""A seeded evolutionary search, which scores a whole generation of plans in one call."""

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
    """Plans with distinct scores, lowest first. A plan is a column with a gene from each pool."""
    rng = np.random.default_rng(seed)
    genes = len(pools)
    table = np.array([np.take(pool, np.arange(_DRAWS) * len(pool) // _DRAWS) for pool in pools])
    rows = np.arange(genes)[:, None] * _DRAWS

    def fresh(count: int) -> Array:
        return np.asarray(table.take(rows + rng.integers(_DRAWS, size=(genes, count))))

    plans = fresh(3 * population)
    scores = score(plans)
    for generation in range(generations + 1):
        # One plan for each score keeps the survivors varied. The newest wins, so they drift.
        _, best = np.unique(scores.astype(np.float32), return_index=True)
        plans, scores = plans[:, best[: population // 4]], scores[best[: population // 4]]
        if generation < generations:
            parents = plans[:, (len(scores) * rng.random(population) ** 3).astype(int)]
            rate = rng.integers(3, 8, population) / (genes + 4)
            young = np.where(rng.random(parents.shape) < rate, fresh(population), parents)
            plans, scores = np.hstack([young, plans]), np.concatenate([score(young), scores])
    return plans


def factor_pool(most: int, multiples: Sequence[int]) -> list[int]:
    """Numbers up to `most` to draw from: small ones, and divisors of `multiples`, most often."""
    exact = [d for multiple in multiples for d in divisors(multiple) if d <= most]
    spread = np.geomspace(1, most + 0.99, 64).astype(int).tolist()
    return sorted(spread + exact * (1 + 64 // len(exact)))
