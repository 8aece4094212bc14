"""Comparing what carto gives today with what the released carto gave."""

import json
from pathlib import Path

RELEASED = Path(__file__).parent
ANYTHING = "..."


def read(name):
    return json.loads((RELEASED / name).read_text())


def read_lines(name):
    return [json.loads(line) for line in (RELEASED / name).read_text().splitlines()]


def losses(saved, today, place="$"):
    """Each saved value that is gone or different today. New fields are no loss."""
    if isinstance(saved, dict) and isinstance(today, dict):
        gone = [f"{place}.{key} is gone" for key in saved if key not in today]
        parts = [(saved[key], today[key], f"{place}.{key}") for key in saved if key in today]
        return gone + [loss for part in parts for loss in losses(*part)]
    if isinstance(saved, list) and isinstance(today, list) and len(saved) == len(today):
        parts = [(value, today[index], f"{place}[{index}]") for index, value in enumerate(saved)]
        return [loss for part in parts for loss in losses(*part)]
    # Python holds that 1 == True, which a client in another language does not.
    same = saved == today and isinstance(saved, bool) == isinstance(today, bool)
    return [] if same or saved == ANYTHING else [f"{place} was {saved!r}, and is {today!r}"]
