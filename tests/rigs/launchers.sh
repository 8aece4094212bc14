#!/usr/bin/env bash
# carto run and rankfiles under real launchers, on CPUs 0 and 1 with synthetic GPUs. Needs root,
# micromamba, Debian's mpich, openmpi-bin and Slurm, and on PATH the commands of PyPI's torch,
# deepspeed and impi_rt.
set -euo pipefail
script=$(realpath "$0")
cd "$(dirname "$script")/../.."
W=$PWD/work/launchers
if [ "${1:-}" != inside ]; then
  [ -d work/openmpi5 ] || micromamba create -q -y -p "$PWD/work/openmpi5" -c conda-forge 'openmpi>=5'
  rm -rf "$W"; mkdir -p "$W/state" "$W/spool"
  .venv/bin/python -c "
from msgspec import json
from tests.plan.launching import two_socket_host
open('$W/host.json', 'wb').write(json.encode(two_socket_host().graph()))"
  exec taskset -c 0,1 unshare --net --uts --mount --pid --fork --kill-child --mount-proc "$script" inside
fi

export PATH=$PWD/.venv/bin:$PATH OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
mpirun5=$PWD/work/openmpi5/bin/mpirun
cd "$W"
ip link set lo up; ip addr add 127.0.0.2/8 dev lo
ip link add net0 type veth peer name net1; ip addr add 192.0.2.1/24 dev net0
ip link set net0 up; ip link set net1 up
hostname n1.example.com
printf '127.0.0.1 localhost\n192.0.2.1 n1.example.com n1\n' > hosts; mount --bind hosts /etc/hosts

cat > report <<'REPORT'
#!/bin/sh
echo "= ${CARTO_RANK:-$OMPI_COMM_WORLD_RANK}" $(grep Cpus_allowed_list /proc/self/status | cut -f2) $CARTO_GPUS
REPORT
# It stands in for ssh, and starts Open MPI's daemon under another host name.
cat > remote <<'REMOTE'
#!/bin/sh
host=$1; shift; exec unshare --uts sh -c "hostname $host; $*"
REMOTE
chmod +x report remote
run="carto run -i $W/host.json -g 1"
in_order='0 0 gpu0|1 1 gpu2' swapped='0 1 gpu2|1 0 gpu0' both_on_1='0 1 gpu2|1 1 gpu3'

expect() { # TITLE, the ranks' reports, COMMAND...
  local title=$1 wanted=$2 found; shift 2
  found=$(timeout 120 "$@" "$W/report" 2>errors | sed -n 's/^= //p' | sort | paste -sd'|') || true
  echo "$title: $found"
  [ "$found" = "$wanted" ] || { cat errors; exit 1; }
}

carto plan 2 -f rankfile -o planned
carto plan 2 -f rankfile-physical -o physical
physical=$(sed -n 's/^# mpirun needs //p' physical)
expect "Open MPI 4, rankfile" '0 0|1 1' mpirun.openmpi -n 2 --rankfile planned
expect "Open MPI 5, rankfile" '0 0|1 1' $mpirun5 -n 2 --map-by rankfile:file=planned
expect "Open MPI 4, rankfile-physical" '0 0|1 1' mpirun.openmpi -n 2 $physical --rankfile physical
expect "Open MPI 5 refuses rankfile-physical" '' $mpirun5 -n 2 $physical --map-by rankfile:file=physical

for host in n1 n2; do
  printf "rank 0=$host slot=1\nrank 1=$host slot=0\n" > swapped
  four="mpirun.openmpi --mca plm_rsh_agent $W/remote --host $host:2"
  five="$mpirun5 --prtemca plm_ssh_agent $W/remote --host $host:2"
  expect "Open MPI 4 on $host, a rankfile" "$swapped" $four -n 2 --rankfile swapped $run
  expect "Open MPI 5 on $host, a rankfile" "$swapped" $five -n 2 --map-by rankfile:file=swapped $run
  expect "Open MPI 4 on $host, unasked" '0 1 gpu3' $four -n 1 $run --gpus gpu3
  expect "Open MPI 5 on $host, unasked" '0 1 gpu3' $five -n 1 $run --gpus gpu3
  expect "Open MPI 5 on $host, two unasked" "$in_order" $five -n 2 $run
done
expect "Open MPI 5, --bind-to" '0 0 gpu3' $mpirun5 -n 1 --bind-to core $run --gpus gpu3
expect "Open MPI 5 in taskset" "$both_on_1" taskset -c 1 $mpirun5 -n 2 $run --oversubscribe
expect "MPICH" "$in_order" mpirun.mpich -n 2 $run
expect "MPICH, -bind-to" "$swapped" mpirun.mpich -bind-to user:1,0 -n 2 $run
expect "MPICH in taskset" "$both_on_1" taskset -c 1 mpirun.mpich -n 2 $run --oversubscribe
intel="$(dirname "$(command -v impi_info)")/mpiexec.hydra -bootstrap fork -hosts localhost"
expect "Intel MPI" "$in_order" $intel -n 2 $run
expect "Intel MPI, a list" "$swapped" env I_MPI_PIN_PROCESSOR_LIST=1,0 $intel -n 2 $run

torchrun="torchrun --master-addr 127.0.0.1 --nproc-per-node 2 --no-python"
expect "torchrun" "$in_order" $torchrun $run
expect "torchrun in taskset" "$both_on_1" taskset -c 1 $torchrun $run --oversubscribe
expect "torchrun in mpirun" "$in_order" mpirun.openmpi -n 1 $torchrun $run

export SLURM_CONF=$W/slurm.conf
printf '%s\n' ClusterName=rig 'SlurmctldHost=n1(127.0.0.1)' SlurmUser=root AuthType=auth/none \
  CredType=cred/none MailProg=/bin/true StateSaveLocation=$W/state SlurmdSpoolDir=$W/spool \
  SlurmctldPidFile=$W/ctld.pid SlurmdPidFile=$W/d.pid ProctrackType=proctrack/linuxproc \
  TaskPlugin=task/affinity SelectType=select/cons_tres SelectTypeParameters=CR_Core MpiDefault=none \
  "NodeName=n1 NodeAddr=127.0.0.1 $(slurmd -C | grep -o 'CPUs=.*ThreadsPerCore=[0-9]*')" \
  'PartitionName=all Nodes=ALL Default=YES' > slurm.conf
slurmctld -D > slurmctld.log 2>&1 &
slurmd -D -N n1 > slurmd.log 2>&1 &
for _ in $(seq 100); do [ "$(sinfo -h -o %T 2>/dev/null)" = idle ] && break; sleep 0.2; done
expect "srun" "$in_order" srun -n 2 $run
expect "srun, map_cpu" "$swapped" srun -n 2 --cpu-bind=map_cpu:1,0 $run
expect "srun, mask_cpu" "$swapped" srun -n 2 --cpu-bind=mask_cpu:0x2,0x1 $run
expect "srun, carto's masks" "$in_order" srun -n 2 --cpu-bind="$(carto plan 2 -f srun)" $run
expect "srun, masks that Slurm chose" '0 1 gpu3' srun -n 1 --cpu-bind=cores -c 2 $run --gpus gpu3
expect "srun --exclusive" '0 1 gpu3' srun -n 1 --exclusive $run --gpus gpu3
expect "srun on a shared host" '0 0 gpu3' srun -n 1 $run --gpus gpu3
export CUDA_DEVICE_ORDER=PCI_BUS_ID  # DeepSpeed names the GPUs by index
expect "DeepSpeed in srun" '0 0 gpu0|1 1 gpu1' srun -n 1 -c 2 deepspeed --master_addr 127.0.0.1 --num_gpus 2 \
  --no_python --no_local_rank $run --
echo passed
