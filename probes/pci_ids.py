"""Model names from the running system's pci.ids, where it has one."""

import mmap
import os
import re
from functools import lru_cache

_PATHS = ("/usr/share/hwdata/pci.ids", "/usr/share/misc/pci.ids", "/usr/share/pci.ids")
_NEXT_VENDOR = re.compile(rb"\n[0-9a-fC]")


@lru_cache(maxsize=1024)
def model(vendor_id: str, device_id: str) -> str | None:
    path = next((path for path in _PATHS if os.access(path, os.R_OK)), None)
    if path is None or not os.path.getsize(path):
        return None
    # Searching the text takes a fraction of the time that parsing its 35,000 lines would.
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        vendor = text.find(f"\n{vendor_id}  ".encode())
        if vendor < 0:
            return None
        end = match.start() if (match := _NEXT_VENDOR.search(text, vendor + 1)) else len(text)
        del match  # mmap cannot close while a match refers to it
        device = text.find(f"\n\t{device_id}  ".encode(), vendor, end)
        if device < 0:
            return None
        return text[device + 8 : text.find(b"\n", device + 1)].decode(errors="replace")
