"""Runs inside a Slurm rig. For each line `COUNT BUSY` it prints the hosts that Slurm allocates."""

import subprocess
import sys


def slurm(*command):
    return subprocess.check_output(command, text=True, timeout=90)


def allocate(count, busy):
    slurm("salloc", "-Q", f"-N{count}", "--exclusive", "--no-shell", "-I60", "-x", busy)
    hosts = slurm("squeue", "-h", "-t", "R", "-o", "%N").strip()
    for state in "DOWN", "IDLE":  # Without a slurmd, only this ends a job.
        slurm("scontrol", "update", f"NodeName={hosts}", f"State={state}", "Reason=rig")
    return slurm("scontrol", "show", "hostnames", hosts).split()


if __name__ == "__main__":
    for line in sys.stdin.readlines():
        print(*allocate(*line.split()), flush=True)
