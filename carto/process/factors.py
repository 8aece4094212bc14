"""Prime factors and divisors."""

from collections import Counter

from carto.errors import TooLarge
from carto.integers import integer, shown

MAX_FACTORED = (1 << 31) - 1  # MPI counts ranks in a C int


def factorable(number: int, name: str) -> int:
    """`number`, checked as a count of ranks that is quick to factor."""
    number = integer(number, name, 1)
    if number > MAX_FACTORED:
        raise TooLarge(f"{name} is {shown(number)}; the limit is {MAX_FACTORED:,}")
    return number


def primes(number: int) -> list[int]:
    """The prime factors, ascending.

    >>> primes(12), primes(1)
    ([2, 2, 3], [])
    """
    number = factorable(number, "the number to factor")
    found, trial = [], 2
    while trial * trial <= number:
        if number % trial:
            trial += 1 if trial == 2 else 2
        else:
            found.append(trial)
            number //= trial
    return [*found, number] if number > 1 else found


def divisors(number: int) -> list[int]:
    """The divisors, in counting order of their prime exponents, the smallest prime's fastest.

    >>> divisors(12)
    [1, 2, 4, 3, 6, 12]
    """
    found = [1]
    for prime, count in Counter(primes(number)).items():
        found = [divisor * prime**power for power in range(count + 1) for divisor in found]
    return found
