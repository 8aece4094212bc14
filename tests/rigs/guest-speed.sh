#!/usr/bin/env bash
# Times discovery beside hwloc on a real kernel's /sys, in both guests. Needs root and QEMU.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=${1:-work/qemu}
mkdir -p "$work"
echo '.venv/bin/python -m benchmarks live' > "$work/speed-job.sh"
for guest in a b; do
  SHARE=. ../shared/rigs/qemu-rig.sh "$work" "$guest" "$work/speed-job.sh"
done
