"""The fuzzer's seeds, and a few seeded changes to each, without atheris."""

from contextlib import suppress
from random import Random

import pytest

from carto import CartoError
from tests.fuzz.targets import TARGETS, mutate


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_load_and_their_changes_do_not_crash(name):
    target, seeds = TARGETS[name]
    random = Random(1)
    for seed in seeds:
        target(seed)
        for _ in range(15):
            with suppress(CartoError):
                target(mutate(mutate(seed, random), random))
