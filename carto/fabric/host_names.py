"""The spellings of a host's name: `n1`, `N1` and `n1.example` can all mean the same host."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence


class HostNames:
    """`aliases` has each host's name, with its other spellings."""

    def __init__(self, aliases: Mapping[str, Sequence[str]]) -> None:
        self._aliases = aliases
        self._by_short_name: dict[str, list[str]] = defaultdict(list)
        for name in aliases:
            self._by_short_name[short_name(name)].append(name)

    def fitting(self, name: str) -> list[str]:
        """The hosts that `name` could mean.

        >>> HostNames({"n1.a": (), "n1.b": (), "n2": ()}).fitting("N1")
        ['n1.a', 'n1.b']
        """
        short, full = short_name(name), name.lower()
        alike = self._by_short_name.get(short, [])
        exact = [known for known in alike if full in map(str.lower, (known, *self._aliases[known]))]
        return exact or [known for known in alike if short in (full, known.lower())]


def without_domain(name: str) -> str:
    """An address stays whole."""
    label = name.partition(".")[0]
    return label if label and not label.isdigit() else name


def short_name(name: str) -> str:
    """What all spellings of a host's name have in common."""
    return without_domain(name).lower()


def one_name_each(names: Iterable[str]) -> dict[str, str]:
    """Maps each spelling of a host's name to the shortest.

    `n1` and `N1.example` are one host, unless there is also an `n1.other`.
    """
    spellings: dict[str, dict[str, None]] = defaultdict(dict)
    for name in names:
        spellings[short_name(name)][name] = None
    chosen = {}
    for short, alike in spellings.items():
        one_host = len({name.lower() for name in alike} - {short}) < 2
        chosen.update({name: min(alike, key=len) if one_host else name for name in alike})
    return chosen
