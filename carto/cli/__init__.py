"""The `carto` command. Each subcommand's module is imported only when it runs."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from carto.cli.output import checked_stdout, remember_inputs
from carto.cli.tasks import TaskGroup
from carto.errors import CartoError
from carto.text.table import safe

_COMMANDS_OF = {  # by module
    "host": ("show", "find", "distance", "distances", "nearest", "matrix"),
    "check": ("check", "diff"),
    "serve": ("serve", "ping"),
    **{name: (name,) for name in ("plan", "run", "export", "capture", "fabric", "cluster", "map")},
}
_MODULE_OF = {name: module for module, names in _COMMANDS_OF.items() for name in names}

_TASKS = {
    "What is near what": {
        "show": "Draw this host as a tree. Start here.",
        "nearest": "Name the nearest NIC, GPU or memory to a device.",
        "matrix": "Tabulate all GPUs and NICs, like nvidia-smi topo -m.",
        "distance": "Show the path between two devices.",
        "distances": "List everything by its distance from one device.",
        "find": "Describe a device, or list those of a type.",
    },
    "Is it healthy": {
        "check": "Find this host's faults, and what slows its jobs.",
        "diff": "Compare two machines, or one with its saved self.",
        "cluster check": "Check many hosts, their differences and their cables.",
    },
    "Where should this job go": {
        "cluster place": "Choose hosts, GPUs, NICs and the launch order.",
        "plan": "Share out one host's CPUs, memory, GPUs and NICs.",
        "run": "Start one rank of a job, bound to its share.",
        "map": "Map an MPI grid or graph onto hosts, a tree or a torus.",
    },
    "More about many hosts": {
        "cluster": "Ask about the saved records of hosts.",
        "fabric": "Ask about the switches and cables between hosts.",
    },
    "Feed other programs": {
        "serve": "Answer over HTTP, and extend the Kubernetes scheduler.",
        "ping": "Tell whether that server is up.",
        "export": "Save this host as JSON, a picture, or for Slurm or NCCL.",
        "capture": "Record this machine for a bug report.",
    },
}


class _Carto(TaskGroup):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        if cmd_name != "serve":  # a short command leaves too little garbage to look for it often
            gc.set_threshold(100_000)
        module = import_module(f"carto.cli.{_MODULE_OF[cmd_name]}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            with checked_stdout():
                return super().main(*args, **kwargs)
        except CartoError as error:
            click.ClickException(safe(str(error))).show()
            raise SystemExit(1) from None


@click.group(cls=_Carto, tasks=_TASKS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="carto-hw", prog_name="carto")
def main() -> None:
    """Tell what is near what: CPUs, memory, network ports, GPUs and hosts.

    Commands about one host read this machine, or a saved one with --input. Each command has its
    own --help.
    """
    # Skip the garbage collection at exit, which takes a tenth of a short command's time.
    atexit.register(gc.freeze)
    remember_inputs(click.get_current_context())
