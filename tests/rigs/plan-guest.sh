#!/usr/bin/env bash
# In a two-socket guest, Open MPI 4 and 5 must give each rank the planned CPUs.
# Needs root and micromamba.
set -euo pipefail
if [ "$(cat /proc/sys/kernel/hostname)" != qemu-a ]; then
  script=$(realpath "$0")
  cd "$(dirname "$script")/../.."
  [ -d work/openmpi5 ] || micromamba create -q -y -p "$PWD/work/openmpi5" -c conda-forge 'openmpi>=5'
  SHARE=. LIMIT=2400 exec ../shared/rigs/qemu-rig.sh "${1:-work/qemu}" a "$script"
fi

echo 'root:x:0:0::/tmp:/bin/sh' > /etc/passwd
export HOME=/tmp PATH=$PWD/.venv/bin:$PATH
mpirun='mpirun.openmpi --allow-run-as-root --mca plm isolated --host qemu-a:16'
mpirun5="$PWD/work/openmpi5/bin/mpirun --allow-run-as-root --prtemca plm_ssh_agent false --host qemu-a:16"
cat > /tmp/report <<'REPORT'
echo $OMPI_COMM_WORLD_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2) \
  ${CARTO_MEMORY:+$(head -1 /proc/self/numa_maps | sed 's/ (many)//' | cut -d' ' -f2)}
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
  carto plan "$ranks" "$@" --format rankfile > /tmp/rankfile
  needs=$(sed -n 's/^# mpirun needs //p' /tmp/rankfile)
  $mpirun5 $needs -n "$ranks" --map-by rankfile:file=/tmp/rankfile sh /tmp/report | sort > /tmp/got
  same "$title, rankfile, Open MPI 5"
  while read -r rank cpus memory _; do echo "$rank $cpus prefer:$memory"; done < /tmp/plan > /tmp/want
  $mpirun ${mapping:-} -n "$ranks" carto run "$@" -- sh /tmp/report | sort > /tmp/got
  same "$title, carto run"
  $mpirun5 ${mapping:-} -n "$ranks" carto run "$@" -- sh /tmp/report | sort > /tmp/got
  same "$title, carto run, Open MPI 5"
}

# Open MPI finds no cores here, so its default mapping fails before any rank starts.
mapping='--use-hwthread-cpus' formats='rankfile rankfile-physical' check "CPU 7 offline" 3
echo 1 > /sys/devices/system/cpu/cpu7/online
check "all online" 4
check "two cores each" 2 --cores-per-rank 2

printf '0 8-9 prefer:1\n1 2-3 prefer:0\n' > /tmp/want
printf 'rank 0=qemu-a slot=4\nrank 1=qemu-a slot=1\n' > /tmp/rankfile
$mpirun -n 2 --rankfile /tmp/rankfile carto run -- sh /tmp/report | sort > /tmp/got
same "the user's rankfile"
$mpirun5 -n 2 --map-by rankfile:file=/tmp/rankfile carto run -- sh /tmp/report | sort > /tmp/got
same "the user's rankfile, Open MPI 5"
printf '0 8-9 prefer:1\n1 10-11 prefer:1\n' > /tmp/want
taskset -c 8-11 $mpirun -n 2 carto run -- sh /tmp/report | sort > /tmp/got
same "taskset around mpirun"

# Node 1 has 1 GiB of the guest's 2.5.
outgrow='dd if=/dev/zero of=/dev/null bs=1200M count=1 status=none'
carto run --cpus 8-11 -- $outgrow
carto run --cpus 8-11 --memory-policy bind -- $outgrow && exit 1
echo "a rank outgrows its node, unless its memory is bound"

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
