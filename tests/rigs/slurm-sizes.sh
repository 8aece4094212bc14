#!/usr/bin/env bash
# slurmctld 22.05 and 24.11 accept jobs of every size on the export of each fabric. Needs root.
# Arguments name other fabrics. RIG_DIR keeps Slurm 24.11 between runs.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-.venv/bin/python} work=$(mktemp -d) failed=0
trap 'rm -r "$work"' EXIT
[ $# -gt 0 ] || set -- ../shared/corpus/{ibnetdiscover,slurm}/* ../shared/{cases,rigs}/*.ibnetdiscover \
    ../shared/cases/*.conf "$(echo ../shared/corpus/ibnetdiscover/netloc-plafrim2-*)"

judge() { # a rig, and a topology.conf
    hosts=$($python -m carto fabric find -t host --fabric "$2" | awk 'NR > 1 {print $1}' | paste -sd,)
    printf '  %s: ' "$1"
    "../shared/rigs/$1.sh" "${RIG_DIR:-/tmp/carto-slurm}/$1" "$2" "$hosts" \
        $python -m tests.rigs.slurm_sizes "$2" || failed=1
}

for fabric; do
    echo "$fabric"
    CARTO_FABRIC=$fabric $python -m carto fabric export -o "$work/tree.conf" || continue
    judge slurm-rig "$work/tree.conf"
    judge slurm24-rig "$work/tree.conf"
    if grep -qs '^BlockName' "$fabric"; then
        echo "  and as blocks:"
        cp "$fabric" "$work/blocks.conf"
        judge slurm24-rig "$work/blocks.conf"
    fi
done
exit $failed
