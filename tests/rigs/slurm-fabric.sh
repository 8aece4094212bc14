#!/usr/bin/env bash
# A real slurmctld reads an exported topology.conf, and allocates beside `select`. Needs root.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-.venv/bin/python} rounds=${ROUNDS:-4} work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
rig="../shared/rigs/slurm-rig.sh $work/slurm"
dump=../shared/rigs/fattree.ibnetdiscover
no_complaints() {
    ! grep -iE 'error.*(switch|topology|lookup|hostlist)' "$work/slurm/slurmctld.log"
}

$python -m carto fabric export --fabric $dump -o "$work/exported.conf"
$rig "$work/exported.conf" 'node[001-128]' | tee "$work/shown"
[ "$(grep -c 'Level=0' "$work/shown")" = 8 ]
[ "$(grep -c 'Level=1.*Nodes=node\[001-128\]' "$work/shown")" = 1 ]
no_complaints

compare() { # Slurm's topology.conf, its hosts, and carto's fabric
    for seed in $(seq "$rounds"); do
        $rig "$1" "$2" $python -m tests.rigs.slurm_select "$3" "$seed" || exit 1
    done | sort | uniq -c | grep .
}
echo "The exported fat tree:"
compare "$work/exported.conf" 'node[001-128]' $dump
for fans in 4,4,8 2,3,3,6; do
    echo "A tree of $fans:"
    $python -c "from tests.support.fabrics import tree_conf; print(tree_conf($fans))" > "$work/tree.conf"
    compare "$work/tree.conf" "n[1-$((${fans//,/*}))]" "$work/tree.conf"
done
echo "An uneven tree:"
printf 'SwitchName=%s\n' 'a Nodes=n[1-8]' 'b Nodes=n[9-12]' 'c Nodes=n[13-24]' 'd Nodes=n[25-30]' \
    'e Nodes=n[31-40]' 'f Nodes=n[41-45]' 'g Nodes=n[46-52]' 'p Switches=a,b,c' 'q Switches=d,e' \
    'top Switches=p,q,f,g' > "$work/tree.conf"
compare "$work/tree.conf" 'n[1-52]' "$work/tree.conf"
