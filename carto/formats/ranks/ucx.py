"""UCX's variable for a rank's NICs, and whether the user or the site has chosen them already.

The variable overrules every ucx.conf. UCX also reads one beside its own library, which is
looked for under each prefix on the search paths.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from carto.errors import Infeasible, quoted
from carto.files import decode
from carto.host.plan.model import Device

VARIABLE = "UCX_NET_DEVICES"

_FOLDERS = ("/etc/ucx", ".")
_FOLDER_VARIABLES = ("HOME", "UCX_CONFIG_DIR")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")
_UNDER_PREFIX = "../etc/ucx"


def net_devices(names: Sequence[str], devices: Mapping[str, Device]) -> str | None:
    """The variable's value. Ports without a selector are left out."""
    own = [devices[name] for name in names]
    # UCX has no transport for Slingshot but TCP.
    ports = list(filter(None, (d.netdev if d.protocol == "slingshot" else d.selector for d in own)))
    for port in ports:
        if "," in port or port.startswith("^"):
            raise Infeasible(f"UCX cannot be given a port called {quoted(port)}")
    return ",".join(ports) or None


def is_set(environment: Mapping[str, str]) -> bool:
    folders = [*_FOLDERS, *(environment.get(name, ".") for name in _FOLDER_VARIABLES)]
    for name in _SEARCH_PATHS:
        folders += [f"{folder}/{_UNDER_PREFIX}" for folder in environment.get(name, "").split(":")]
    earlier = environment.get("CARTO_NICS", "")  # a value that carto gave is nobody's choice
    by_user = environment.get(VARIABLE, earlier) != earlier
    return by_user or any(_sets_it(os.path.join(folder, "ucx.conf")) for folder in folders)


def is_set_in_shell() -> str:
    """`is_set` as a shell command, for a machine that carto cannot see."""
    paths = " ".join(f'"${{{name}-}}"' for name in _SEARCH_PATHS)
    folders = " ".join([*_FOLDERS, *(f'"${{{name}-.}}"' for name in _FOLDER_VARIABLES)])
    return (
        f'[ "${{{VARIABLE}-${{CARTO_NICS-}}}}" != "${{CARTO_NICS-}}" ] ||\n'
        f"{{ printf '%s\\n' {paths} | tr : '\\n' | sed 's|$|/{_UNDER_PREFIX}|'; "
        f"printf '%s\\n' {folders}; }} |\n"
        'while IFS= read -r folder; do cat "$folder/ucx.conf" 2>/dev/null || :; echo; done |\n'
        f"grep '^[^#;]*{VARIABLE}' >/dev/null"
    )


def _sets_it(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return bool(re.search(rf"^[^#;\n]*{VARIABLE}", decode(file.read()), re.MULTILINE))
    return False
