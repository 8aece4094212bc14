"""Counts and lists as people write them."""

from collections.abc import Iterable, Sequence

from carto.errors import BadInput, quoted

Words = str | Iterable[str] | None  # a list, or its entries with commas between them


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "core"), counted(8, "core")
    ('1 core', '8 cores')
    """
    return f"{count} {noun}{'s' * (count != 1)}"


def some(names: Sequence[str], shown: int = 4) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def commas(words: Words) -> str:
    try:
        return words if isinstance(words, str) else ",".join(words or ())
    except TypeError:
        raise BadInput(f"{quoted(words)} is neither a name nor a list of names") from None


def split_commas(words: Words) -> list[str]:
    """
    >>> split_commas("gpu0, gpu1,")
    ['gpu0', 'gpu1']
    """
    return [word for word in map(str.strip, commas(words).split(",")) if word]
