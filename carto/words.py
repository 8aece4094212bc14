"""Counts and lists as people write them."""

from collections.abc import Iterable

Words = str | Iterable[str] | None  # a list, or its entries with commas between them


def commas(words: Words) -> str:
    return words if isinstance(words, str) else ",".join(words or ())


def split_commas(words: Words) -> list[str]:
    """
    >>> split_commas("gpu0, gpu1,")
    ['gpu0', 'gpu1']
    """
    return [word for word in map(str.strip, commas(words).split(",")) if word]
