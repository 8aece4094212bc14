#!/usr/bin/env bash
# carto.mpi and map --graph under Open MPI 4 and 5, on hosts that differ only in name. Needs root,
# micromamba and Debian's openmpi-bin.
set -euo pipefail
script=$(realpath "$0")
cd "$(dirname "$script")/../.."
W=$PWD/work/mpi
if [ "${1:-}" != inside ]; then
  [ -d work/openmpi5 ] || micromamba create -q -y -p "$PWD/work/openmpi5" -c conda-forge 'openmpi>=5'
  [ -d work/mpi4py ] || .venv/bin/pip install -q --target work/mpi4py mpi4py
  rm -rf "$W"; mkdir -p "$W"
  exec unshare --net --uts --mount --pid --fork --kill-child --mount-proc "$script" inside
fi

export PATH=$PWD/.venv/bin:$PATH PYTHONPATH=$PWD/work/mpi4py OPENBLAS_NUM_THREADS=1
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 MPI4PY_RC_THREADS=0
export OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=net0 OMPI_MCA_mpi_yield_when_idle=1
job="python $PWD/tests/rigs/mpi_job.py" fabric=$PWD/examples/topology.conf five=$PWD/work/openmpi5
cd "$W"
ip link set lo up
ip link add net0 type veth peer name net1; ip addr add 192.0.2.1/24 dev net0
ip link set net0 up; ip link set net1 up
hostname login
printf '127.0.0.1 localhost\n192.0.2.1 login\n' > hosts; mount --bind hosts /etc/hosts
# It stands in for ssh, and starts Open MPI's daemon under another host name.
printf '%s\n' '#!/bin/sh' 'host=$1; shift; exec unshare --uts sh -c "hostname $host; $*"' > remote
chmod +x remote

for version in 4 5; do
  if [ $version = 4 ]; then
    mpirun="mpirun.openmpi --mca plm_rsh_agent $W/remote --mca rtc ^hwloc" tag=--tag-output
  else
    mpirun="$five/bin/mpirun --prtemca plm_ssh_agent $W/remote -x MPI4PY_LIBMPI=$five/lib/libmpi.so.40"
    tag="--output tag"
  fi
  mpirun="timeout 300 $mpirun --bind-to none -x PYTHONPATH"
  echo "Open MPI $version"
  eight=n01:8,n05:8,n02:8,n06:8,n03:8,n07:8,n04:8,n08:8
  $mpirun --host $eight -n 64 $job cart "$fabric" 8x8 4x4x4 2x32
  $mpirun --host n01:8,n05:8,n02:8,n06:8 --map-by node -n 32 $job cart "$fabric" 0x0 4x4x2
  $mpirun --host n01:12,n05:6,n02:4,n06:2 -n 24 $job cart "$fabric" 0x0 2x0 4x5
  $mpirun --host n01:2,n05:2 -n 4 $job errors "$fabric"

  watched="$mpirun --host n01:4,n05:4 -n 8 --mca pml_monitoring_enable"
  output="--mca pml_monitoring_enable_output"
  mkdir "$version"; cd "$version"; mkdir 1 2
  for level in 1 2; do
    $watched $level $output 3 --mca pml_monitoring_filename "$PWD/$level/app" $job talk
  done
  $watched 2 $output 1 $job talk > stdout
  $watched 2 $output 2 $tag $job talk 2> stderr
  cat 2/*.prof > all.prof; profile2mat all.prof > /dev/null
  $job weigh 1 2/app stdout stderr all.prof all_size_all.mat
  carto map --graph 2 --hosts n01,n05 --ranks-per-host 4 --fabric "$fabric" | sed -n 1p
  cd ..
done
echo passed
