#!/usr/bin/env bash
# Changes a real kernel's CPUs, links and PCI devices under a running server. Needs root and QEMU.
set -euo pipefail
cd "$(dirname "$0")/../.."
SHARE=. ../shared/rigs/qemu-rig.sh "${1:-work/qemu}" a tests/rigs/guest-job.sh
