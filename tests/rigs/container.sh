#!/usr/bin/env bash
# Builds the image and runs it both ways: non-root, read-only, no capabilities. Needs root.
set -euo pipefail
cd "$(dirname "$0")/../.."
rig="../shared/rigs/container-rig.sh work/container"
get='curl -sSf --retry 9 --retry-connrefused --retry-delay 1 127.0.0.1:8000'
port=$(basename "$(dirname "$(ls -d /sys/class/net/*/device | head -1)")")

$rig build .
echo "With the host's own /sys, as on the host's network:"
$rig run "$get/v1/nodes/$port?format=text" carto serve --root /
echo "With another machine's /sys at /host/sys:"
mkdir -p work/guest && tar xzf tests/fixtures/qemu-a.tar.gz -C work/guest
SYS=$(realpath work/guest/sys) $rig run "$get/v1/nodes/bond0?format=text"
echo "The health check and the extras:"
$rig run 'sleep 9' sh -c 'carto serve & sleep 3
  carto ping && python -c "import lightkube, numpy, pymetis" && echo healthy; wait' | grep healthy
