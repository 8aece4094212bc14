"""Aligned columns, and how values are written in them."""

from collections.abc import Iterable, Sequence

UNKNOWN = "-"


def safe(text: str) -> str:
    """Text that cannot move the cursor, recolour the terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def cell(value: object) -> str:
    if value is None:
        return UNKNOWN
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, tuple | list):
        return ",".join(map(cell, value))
    if isinstance(value, dict):
        return " ".join(f"{key}={cell(item)}" for key, item in value.items())
    return safe(str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """With an empty header, just the rows."""
    cells = [list(map(cell, row)) for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)


def filled_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Without the columns in which every row has None."""
    rows = list(rows)
    kept = [n for n in range(len(header)) if not rows or any(row[n] is not None for row in rows)]
    return table([header[n] for n in kept], ([row[n] for n in kept] for row in rows))


def facts(rows: Iterable[tuple[str, object]]) -> str:
    """A name and a value on each line, without those that have no value."""
    return table((), (row for row in rows if row[1] not in (None, "", (), [], {})))


def lines(texts: Iterable[str]) -> str:
    return "".join(f"{safe(text)}\n" for text in texts)


def gbps(bandwidth: float | None) -> str | None:
    return None if bandwidth is None else f"{bandwidth:g} Gb/s"


def size(count: int | None) -> str:
    """
    >>> size(3 << 29), size(32 << 20)
    ('1.5 GiB', '32 MiB')
    """
    if count is None:
        return "unknown size"
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    amount = count / 1024**power
    return f"{round(amount, 1 if amount < 100 else 0):g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
