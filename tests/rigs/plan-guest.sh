#!/usr/bin/env bash
# In a two-socket guest, a real mpirun must give each rank the planned CPUs. Needs root.
set -euo pipefail
if [ "$(cat /proc/sys/kernel/hostname)" != qemu-a ]; then
  script=$(realpath "$0")
  cd "$(dirname "$script")/../.."
  SHARE=. LIMIT=1500 exec ../shared/rigs/qemu-rig.sh "${1:-work/qemu}" a "$script"
fi

echo 'root:x:0:0::/tmp:/bin/sh' > /etc/passwd
export HOME=/tmp PATH=$PWD/.venv/bin:$PATH
mpirun='mpirun.openmpi --allow-run-as-root --mca plm isolated --host qemu-a:16'
cat > /tmp/report <<'REPORT'
echo $OMPI_COMM_WORLD_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2) \
  ${CARTO_MEMORY:+$(head -1 /proc/self/numa_maps | cut -d' ' -f2)}
REPORT

same() {
  echo "$1: $(paste -sd'|' /tmp/got)"
  diff /tmp/want /tmp/got
}

# check TITLE RANKS [OPTION...]: each kind of rankfile in $formats, then carto run.
check() {
  local title=$1 ranks=$2; shift 2
  carto plan "$ranks" "$@" | tail -n +2 > /tmp/plan
  while read -r rank cpus _; do echo "$rank $cpus"; done < /tmp/plan > /tmp/want
  for format in ${formats:-rankfile}; do
    carto plan "$ranks" "$@" --format "$format" > /tmp/rankfile
    needs=$([ "$format" = rankfile ] || sed -n 's/^# mpirun needs //p' /tmp/rankfile)
    $mpirun $needs -n "$ranks" --rankfile /tmp/rankfile sh /tmp/report | sort > /tmp/got
    same "$title, $format"
  done
  while read -r rank cpus memory _; do echo "$rank $cpus bind:$memory"; done < /tmp/plan > /tmp/want
  $mpirun ${mapping:-} -n "$ranks" carto run "$@" -- sh /tmp/report | sort > /tmp/got
  same "$title, carto run"
}

# Open MPI finds no cores here, so its default mapping fails before any rank starts.
mapping='--use-hwthread-cpus' formats='rankfile rankfile-physical' check "CPU 7 offline" 3
echo 1 > /sys/devices/system/cpu/cpu7/online
check "all online" 4
check "two cores each" 2 --cores-per-rank 2

mount -t cgroup2 none /sys/fs/cgroup
cd /sys/fs/cgroup
echo +cpuset > cgroup.subtree_control
mkdir job task0 task1
echo 2-3,5,10-15 > job/cpuset.cpus
echo 0-3 > task0/cpuset.cpus
echo 8-11 > task1/cpuset.cpus
(echo 0 > job/cgroup.procs; formats='rankfile rankfile-physical' check "in a cpuset" 5)

$mpirun -n 2 sh -c 'echo 0 > task$OMPI_COMM_WORLD_RANK/cgroup.procs; carto run -- true' \
  2> /tmp/error && exit 1
grep -m1 "cgroup of its own" /tmp/error
echo passed
