#!/usr/bin/env bash
# recipes.sh wheel|git: installs the last commit that way, and runs the blocks of docs/recipes.md
# as they are written, against real launchers, Slurm and Kubernetes. Hosts and GPUs are synthetic.
# Needs root, jq, Debian's openmpi-bin and Slurm, and on PATH the torchrun of PyPI's torch.
set -euo pipefail
script=$(realpath "$0")
checkout=$(dirname "$script")/../..
rigs=$(realpath "$checkout/../shared/rigs")
export REPO=file://localhost$(realpath "$checkout") W=$(realpath -m "$checkout/work/recipes")

block() { # SECTION LANGUAGE [NUMBER]: that block's text
  awk -v section="## $1" -v fence='```'"$2" -v wanted="${3:-1}" '
    /^## / { here = $0 == section }
    /^```$/ { on = 0 }
    on { print }
    here && $0 == fence && ++seen == wanted { on = 1 }' "$checkout/docs/recipes.md"
}
run() { bash -euo pipefail -c "$(block "$@")"; }
soon() { for _ in $(seq 300); do eval "$1" &>/dev/null && return; sleep 0.3; done; eval "$1"; }
passed() { echo "ok: $1"; }

case $1 in
wheel | git)
  rm -rf "$W"; mkdir -p "$W/user"; cd "$W"
  python3 -m venv env
  from=git+$REPO with_extra="carto-hw[kubernetes] @ git+$REPO"
  if [ "$1" = wheel ]; then
    git clone -q "$REPO" source; env/bin/pip wheel -q --no-deps ./source
    from=$W/carto_hw-0.1.0-py3-none-any.whl; with_extra=$from[kubernetes]
  fi
  env/bin/pip install -q "$from"
  (cd "$checkout"; .venv/bin/python -c "
from msgspec import json
from tests.plan.launching import two_socket_host
from tests.support.machines import gpu_server
gpu_server('$W/server')
open('$W/small.json', 'wb').write(json.encode(two_socket_host().graph()))")
  export PATH=$W/env/bin:$PATH TORCH=$(dirname "$(command -v torchrun)")
  cd user
  run 'Before you start' sh
  "$script" console
  taskset -c 0,1 unshare --net --uts --mount --pid --fork --kill-child --mount-proc "$script" slurm
  pip install -q "$with_extra"
  "$rigs/k8s-rig.sh" "${RIG_DIR:-/tmp/carto-k8s}" "$script" kubernetes
  echo passed ;;

console)
  block 'Write a scheduler' python > scheduler.py
  "$checkout/.venv/bin/python" -c "
import sys; sys.path.insert(0, '$checkout')
from tests.test_docs import ROOT, run_session
run_session(ROOT / 'docs/recipes.md')"
  passed 'every console block'

  mkdir collected; cd collected
  ssh() { CARTO_INPUT=../hosts/$1.json "${@:2}"; }
  ibnetdiscover() { cat ../fabric.txt; }
  export -f ssh ibnetdiscover
  run 'Before you start' sh 2
  diff <(carto cluster check --hosts hosts --fabric fabric.txt) \
    <(carto cluster check --hosts ../hosts --fabric ../fabric.txt)
  passed 'collected records give the same findings' ;;

slurm)
  ip link set lo up; ip addr add 127.0.0.2/8 dev lo; hostname localhost
  ip link add net0 type veth peer name net1; ip addr add 192.0.2.1/24 dev net0
  ip link set net0 up; ip link set net1 up
  for folder in /etc/slurm /usr/local/sbin /opt /run; do mount -t tmpfs none $folder; done
  ln -s "$W/env" /opt/carto
  printf '127.0.0.1 %s\n' localhost n0{1..9} > /run/hosts; mount --bind /run/hosts /etc/hosts
  start_slurm() { # the lines that describe the nodes come on standard input
    mkdir -p /run/{state,spool}
    { printf '%s\n' ClusterName=rig SlurmctldHost=localhost SlurmUser=root AuthType=auth/none \
        CredType=cred/none MailProg=/bin/true StateSaveLocation=/run/state SlurmdSpoolDir=/run/spool \
        ProctrackType=proctrack/linuxproc SelectType=select/cons_tres MpiDefault=none SlurmdTimeout=0 \
        'PartitionName=all Nodes=ALL Default=YES'; cat; } > /etc/slurm/slurm.conf
    slurmctld -D > "$W/slurmctld.log" 2>&1 &
    soon sinfo
  }

  # The machine has two cores, so these lines start 2 ranks instead of 8.
  for gpu in 0 1; do mknod /run/gpu$gpu c 1 3; done
  echo 'Name=gpu File=/run/gpu[0-1] Flags=nvidia_gpu_env' > /etc/slurm/gres.conf
  start_slurm <<< "GresTypes=gpu
TaskPlugin=task/affinity
NodeName=localhost $(slurmd -C | grep -o 'CPUs=.*ThreadsPerCore=[0-9]*') Gres=gpu:2"
  slurmd -D > "$W/slurmd.log" 2>&1 &
  soon '[ "$(sinfo -h -o %T)" = idle ]'
  cat > train.py <<'TRAIN'
import os
import torch.distributed as job
job.init_process_group("gloo")
job.barrier()
os.execv("./app", ["app"])
TRAIN
  printf '#!/bin/sh\necho = $CARTO_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2)\n' > app
  chmod +x app
  block 'Bind a training job' sh | sed 's/ 8 / 2 /g; s/^mpirun/mpirun.openmpi/' | while read -r line; do
    found=$(CARTO_INPUT=$W/small.json CUDA_DEVICE_ORDER=PCI_BUS_ID OMPI_ALLOW_RUN_AS_ROOT=1 \
      OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 PATH=$TORCH:$PATH timeout 120 bash -c "$line" < /dev/null | sort | xargs)
    [[ $found == *'= 0 0 = 1 1'* ]] || { echo "$line: $found"; exit 1; }
    passed "$line"
  done
  CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=7 python -c 'import time; time.sleep(60)' train.py &
  CARTO_ROOT=$W/server eval "$(block 'Find out why it is slow' sh)" > said || true
  grep -m1 rank-far-cpus said
  passed 'a running rank is far from its GPU'
  scontrol shutdown; soon '! pgrep -x slurmctld'; rm -r /run/state

  run 'Feed Slurm' sh
  start_slurm <<< "NodeName=DEFAULT State=IDLE
$(block 'Feed Slurm' ini)"
  for node in n01 n02; do # as slurmd would
    CARTO_INPUT=hosts/$node.json SLURMD_NODENAME=$node \
      "$(scontrol show config | awk '$1 == "HealthCheckProgram" { print $3 }')"
  done
  run 'Feed Slurm' sh 2 | tee said
  grep -q 'SwitchName=leaf2 .*Nodes=n\[04-06\]' said
  grep -q '^n02 carto: port-down' said
  placed=$(sbatch --test-only --nodes 3 --gpus-per-node h100:8 --wrap true 2>&1)
  [[ $placed == *'n[04-06]'* || $placed == *'n[07-09]'* ]]
  passed "Slurm takes the files, and drains n02: $placed" ;;

kubernetes)
  # There is no kubelet, so the agents, the scheduler and its extender are started here.
  export REGISTRY=registry.test
  docker() { :; } # container.sh builds the image
  export -f docker
  kubectl delete nodes --all > /dev/null
  for node in n0{1..9}; do printf '%s\n' --- 'apiVersion: v1' 'kind: Node' "metadata: {name: $node}" \
    'status: {capacity: {cpu: "16", memory: 64Gi, pods: "110", nvidia.com/gpu: "8"}}'
  done | kubectl create -f - > /dev/null
  run 'Feed Kubernetes' sh > /dev/null
  kubectl -n carto get daemonset carto-agent -o yaml | grep -q "image: $REGISTRY/carto:0.1.0"
  kubectl wait --for=condition=Established crd/hostgraphs.carto.hw
  cp "$KUBECONFIG" in-carto; KUBECONFIG=in-carto kubectl config set-context --current --namespace carto
  for node in n0{1..9}; do
    KUBECONFIG=in-carto carto serve --publish $node -i hosts/$node.json --port 0 2>> "$W/agents.log" &
  done
  data() { kubectl -n carto get configmap "$1" -o json | jq -j ".data[\"$2\"]"; }
  paths=$(data carto-fabric paths)
  data carto-fabric "${paths#/etc/carto/fabric/}" > mounted
  KUBECONFIG=in-carto carto serve --kubernetes --fabric mounted 2> "$W/extender.log" &
  { data carto-scheduler config.yaml; echo "clientConnection: {kubeconfig: $KUBECONFIG}"; } > scheduler.yaml
  kube-scheduler --config scheduler.yaml --secure-port 0 &> "$W/scheduler.log" &
  kube-controller-manager --kubeconfig "$KUBECONFIG" --controllers job-controller --leader-elect=false \
    --secure-port 0 &> "$W/controller.log" &
  soon '[ "$(kubectl get nodes -l carto.hw/leaf,carto.hw/healthy -o name | wc -l)" = 9 ]'
  run 'Feed Kubernetes' sh 2
  block 'Feed Kubernetes' yaml > train.yaml
  run 'Feed Kubernetes' sh 3
  nodes() { kubectl get pods -o 'jsonpath={.items[*].spec.nodeName}' | xargs -n1 | sort | xargs; }
  soon '[[ $(nodes) == n0?\ n0? ]]'
  [[ $(nodes) =~ ^(n01\ n03|n04\ n06|n0[78]\ n0[89])$ ]]
  passed "the job's pods are on $(nodes)"
  sed 's/train\b/wide/; s/"count": 2/"count": 4/' train.yaml | kubectl apply -f -
  soon 'kubectl describe pod -l carto.hw/group=wide | grep carto:'
  passed 'a pod that waits says why' ;;
esac
