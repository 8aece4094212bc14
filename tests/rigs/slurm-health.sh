#!/bin/bash
# deploy/slurm/carto-health against a real slurmctld. Needs root and ../shared/rigs.
set -euo pipefail
cd "$(dirname "$0")/../.."
export PATH=$PWD/.venv/bin:$PATH
if [ "${1:-}" != inside ]; then
  export WORK=$(mktemp -d)
  trap 'rm -rf "$WORK"' EXIT
  python -c "
from tests.support.clusters import pair
pair('$WORK/good'); pair('$WORK/bad', gpu_lanes=2)"
  echo 'SwitchName=s Nodes=n[1-2]' >"$WORK/switches"
  ../shared/rigs/slurm-rig.sh "$WORK/slurm" "$WORK/switches" 'n[1-2]' tests/rigs/slurm-health.sh inside
  exit
fi

expect() { # MACHINE, and a pattern for the node's state and reason after the check
  CARTO_INPUT=$WORK/$1 SLURMD_NODENAME=n1 CARTO_HEALTH_SETTINGS=/dev/null deploy/slurm/carto-health
  found=$(sinfo -h -N -n n1 -o '%T %E')
  echo "$1: $found"
  [[ $found == $2 ]]
}
expect good 'idle* none'
expect bad 'drained* carto: pcie-narrow: the PCIe link of gpu0 *504 Gb/s)'
expect good 'idle* none'
scontrol update NodeName=n1 State=DRAIN Reason='new fans'
expect bad 'drained* new fans'
expect good 'drained* new fans'
