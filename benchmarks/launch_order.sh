#!/usr/bin/env bash
# Do real launchers start ranks in the order that `carto cluster place` gives? Namespaces play four
# hosts, each with CPUs 0 and 1 and synthetic GPUs. Every rank reports the number that MPI or
# PyTorch gave it, and jq compares the reports with the answer. Needs root, micromamba, jq,
# Debian's mpich, openmpi-bin and Slurm, and on PATH the torchrun of PyPI's torch.
set -euo pipefail
script=$(realpath "$0")
cd "$(dirname "$script")/.."
W=$PWD/work/launch-order
hosts=(n1 n2 n3 n4)
if [ "${1:-}" != inside ]; then
  [ -d work/openmpi5 ] || micromamba create -q -y -p "$PWD/work/openmpi5" -c conda-forge 'openmpi>=5'
  rm -rf "$W"; mkdir -p "$W/state" "$W/records"
  .venv/bin/python -c "
from msgspec import json
from tests.plan.launching import two_socket_host
open('$W/host.json', 'wb').write(json.encode(two_socket_host().graph()))"
  exec taskset -c 0,1 unshare --net --uts --mount --pid --fork --kill-child --mount-proc \
    "$script" inside "${1:-.}"
fi

only=$2  # a pattern for the titles of the cases to run
torch_python=$(dirname "$(command -v torchrun)")/python
export PATH=$PWD/.venv/bin:$PATH OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_btl=tcp,self OMPI_MCA_pml=ob1 OMPI_MCA_mpi_yield_when_idle=1 OMP_NUM_THREADS=1
openmpi5=$PWD/work/openmpi5
cd "$W"

mount -t tmpfs run /run; mkdir /run/netns
hostname login; ip link set lo up
ip link add switch type bridge; ip addr add 192.0.2.100/24 dev switch; ip link set switch up
printf '127.0.0.1 localhost\n192.0.2.100 login\n' > hosts
for host in "${hosts[@]}"; do
  ip netns add "$host"; ip link add "$host" type veth peer name eth0 netns "$host"
  ip link set "$host" master switch up; ip -n "$host" addr add "192.0.2.${host#n}/24" dev eth0
  ip -n "$host" link set eth0 up; ip -n "$host" link set lo up
  echo "192.0.2.${host#n} $host.example.com $host" >> hosts
  cp host.json "records/$host.json"; mkdir "spool-$host"
done
mount --bind hosts /etc/hosts

# It stands in for ssh. The hosts have a domain that the records and Slurm leave out.
cat > on <<'ON'
#!/bin/sh
host=$1; shift
exec nsenter --net="/run/netns/$host" unshare --uts sh -c "hostname $host.example.com; $*"
ON
cat > on-each <<'EACH'
#!/bin/sh
for host in n1 n2 n3 n4; do ./on $host "$@" & done; wait
EACH
chmod +x on on-each
cat > rank.py <<'RANK'
"""rank.py gloo, slurm or LIBMPI: join the job, pass a barrier, and report."""
import ctypes, json, os, sys

nics = os.environ.pop("UCX_NET_DEVICES", "")  # they are synthetic, so UCX must not look for them
if sys.argv[1] == "gloo":
    import torch.distributed as job

    job.init_process_group("gloo")
    rank = job.get_rank()
    job.barrier()
    job.destroy_process_group()
elif sys.argv[1] == "slurm":
    rank = int(os.environ["SLURM_PROCID"])
else:
    mpi, number = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL), ctypes.c_int()
    world = 0x44000000 if "mpich" in sys.argv[1] else mpi.ompi_mpi_comm_world
    mpi.MPI_Init(None, None)
    mpi.MPI_Comm_rank(world, ctypes.byref(number))
    mpi.MPI_Barrier(world)
    mpi.MPI_Finalize()
    rank = number.value
report = {"rank": rank, "host": os.uname().nodename.partition(".")[0]}
if "CARTO_RANK" in os.environ:
    gpu = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[int(os.environ.get("LOCAL_RANK", 0))]
    report["gpus"] = [gpu.replace("GPU-", "gpu")]
    report["nics"] = nics.split(",")
    report["cpus"] = ",".join(map(str, os.sched_getaffinity(0)))
os.write(1, f"= {json.dumps(report)}\n".encode())
RANK

export SLURM_CONF=$W/slurm.conf
printf '%s\n' ClusterName=rig SlurmctldHost=login SlurmUser=root AuthType=auth/none \
  CredType=cred/none MailProg=/bin/true "StateSaveLocation=$W/state" "SlurmdSpoolDir=$W/spool-%n" \
  "SlurmctldPidFile=$W/ctld.pid" "SlurmdPidFile=$W/%n.pid" ProctrackType=proctrack/linuxproc \
  TaskPlugin=task/affinity SelectType=select/cons_tres SelectTypeParameters=CR_Core MpiDefault=none \
  "NodeName=n[1-4] $(slurmd -C | grep -o 'CPUs=.*ThreadsPerCore=[0-9]*') Gres=gpu:4" \
  GresTypes=gpu 'PartitionName=all Nodes=ALL Default=YES' > slurm.conf
for gpu in 0 1 2 3; do mknod /run/gpu$gpu c 1 3; done
echo 'Name=gpu File=/run/gpu[0-3] Flags=nvidia_gpu_env' > gres.conf
slurmctld -D > slurmctld.log 2>&1 &
./on-each slurmd -D > slurmd.log 2>&1 &
for _ in $(seq 100); do [ "$(sinfo -h -o %T 2>/dev/null)" = idle ] && break; sleep 0.2; done

printf '%s\n' 'SwitchName=a Nodes=n2,n4' 'SwitchName=b Nodes=n1,n3' 'SwitchName=top Switches=a,b' \
  > topology.conf
echo '{"n2": {"gpus": ["gpu0", "gpu2"]}}' > busy.json
place="carto cluster place 4 --ranks 2 -g 1 --parallel tp=2,dp=2,pp=2 --busy busy.json
  --hosts records --fabric topology.conf"
$place --json > job.json
$place --cores-per-rank 1 --json > cores.json
for format in hosts torchrun srun mpirun; do $place --format $format > "order.$format"; done
order=$(jq -r '.hosts[].name' job.json)
echo "The order:" $order
[ "$order" = "$(cat order.hosts)" ] && [ "$order" != "$(sort <<< "$order")" ]
last=$(tail -1 <<< "$order")

failed=0
# The reports are in the order of the answer, and agree with it in all that they tell.
judge='[$answer[0].hosts[] | .name as $host | .ranks[] | .host = $host] as $placed
  | sort_by(.rank) | length == ($placed | length) and all(to_entries[];
    .key as $rank | .value.rank == $rank and (.value | del(.rank) | to_entries
    | all(.value == $placed[$rank][.key])))'
check() { # `in order`, `out of order` or the words of a refusal; TITLE; COMMAND...
  local wanted=$1 title=$2 found='out of order'; shift 2
  [[ $title =~ $only ]] || return 0
  timeout 120 "$@" < /dev/null 2> errors | sed -n 's/^= //p' > reports || true
  if grep -qF "$wanted" errors; then found=$wanted
  elif [ "$(wc -l < reports)" != 8 ]; then found='did not start'
  elif jq -es --slurpfile answer "${answer:-job.json}" "$judge" reports > /dev/null; then found='in order'
  fi
  echo "| $title | $found | $(jq -rs 'sort_by(.rank) | map(.host) | join(" ")' reports) |"
  [ "$found" = "$wanted" ] || { failed=1; cat reports; tail -20 errors; }
}

run="carto run -i $W/host.json --placement job.json"
gloo="$torch_python rank.py gloo" mpich="python rank.py libmpich.so.12"
c10d="torchrun --nnodes 4 --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint $last --no-python"
job="salloc -Q -N 4 --ntasks-per-node 2 --gres gpu:4 --exclusive ./on $last"  # which is not first in the order
each_host="srun --ntasks-per-node 1 -n 4 -c 2"
arbitrary="env SLURM_HOSTFILE=order.srun srun --distribution=arbitrary"
refusal="MPI's ranks cannot be changed"

check 'in order' 'torchrun, the script' ./on-each sh order.torchrun rank.py gloo
check 'in order' 'torchrun, the script, in srun, with carto run' \
  $job $each_host sh order.torchrun --no-python $run $gloo
check 'out of order' 'torchrun, c10d' ./on-each $c10d $gloo
check 'in order' 'torchrun, c10d, with carto run' ./on-each $c10d $run $gloo
check 'in order' 'torchrun, c10d without a shared store, with carto run' \
  ./on-each env TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 $c10d $run $gloo
check 'in order' 'torchrun, numbered against the order, with carto run' ./on-each torchrun --nnodes 4 \
  --nproc-per-node 2 --master-addr n4 --node-rank '$((4 - $(hostname | tr -dc 0-9)))' --no-python $run $gloo

for version in 4 5; do
  if [ $version = 4 ]; then mpirun=mpirun.openmpi agent="--mca plm_rsh_agent $W/on" library=libmpi.so.40
  else mpirun=$openmpi5/bin/mpirun agent="--prtemca plm_ssh_agent $W/on" library=$openmpi5/lib/libmpi.so.40
  fi
  mpi="python rank.py $library" seq="--hostfile order.mpirun --map-by seq" name="Open MPI $version"
  check 'in order' "$name" ./on "$last" $mpirun $agent $seq $mpi
  check 'in order' "$name, from outside the job, with carto run" $mpirun $agent $seq $run $mpi
  check 'in order' "$name, in Slurm" $job $mpirun $seq $mpi
  answer=cores.json check 'in order' "$name, in Slurm, with carto run and placed cores" \
    $job $mpirun $seq ${run/job.json/cores.json} $mpi
  check "$refusal" "$name, in Slurm, without the file, with carto run" $job $mpirun $run $mpi
done
check 'out of order' 'Open MPI 4, without --map-by seq' ./on "$last" \
  mpirun.openmpi --mca plm_rsh_agent "$W/on" --hostfile order.mpirun python rank.py libmpi.so.40
check 'in order' 'MPICH, with carto run' mpirun.mpich -launcher rsh -launcher-exec "$W/on" \
  -f order.mpirun -n 8 $run $mpich

check 'out of order' 'srun, --nodelist' srun -n 8 --nodelist "$(paste -sd, order.hosts)" \
  python rank.py slurm
check 'in order' 'srun' $arbitrary python rank.py slurm
check 'in order' 'srun, in Slurm, MPI, with carto run' $job $arbitrary --mpi=pmi2 $run $mpich
check 'in order' 'srun, in Slurm, without the file, PyTorch, with carto run' $job srun $run --reorder-gpus $gloo
check "$refusal" 'srun, in Slurm, without the file, MPI, with carto run' \
  $job srun --kill-on-bad-exit --mpi=pmi2 $run $mpich
check 'but Slurm gave this step gpu0, gpu1' 'srun, with other GPUs, with carto run' \
  env CUDA_DEVICE_ORDER=PCI_BUS_ID $arbitrary --gres gpu:2 $run python rank.py slurm
[ $failed = 0 ] && echo passed
