"""A plan, for people."""

from carto.cpuset import format_list
from carto.host.plan.model import Plan, Rank
from carto.text.table import filled_table, lines

_HEADER = ("RANK", "CPUS", "MEMORY", "GPUS", "NICS", "CPU-GPU", "GPU-GPU", "TO-NIC")


def plan(answer: Plan) -> str:
    """A row for each rank, without the columns that no rank fills."""
    body = filled_table(_HEADER, ([value or None for value in _row(r)] for r in answer.ranks))
    together = len(answer.ranks) > 1 and answer.gpu_class not in (None, "SELF", "NVL")
    body += lines([f"between the ranks' GPUs, at worst: {answer.gpu_class}"] * together)
    return body + lines(f"note: {note}" for note in answer.notes)


def _row(rank: Rank) -> tuple[object, ...]:
    among_gpus = rank.gpu_class if len(rank.gpus) > 1 else None
    resources = str(rank.rank), rank.cpus, format_list(rank.memory), rank.gpus, rank.nics
    return *resources, rank.cpu_class, among_gpus, rank.nic_class
