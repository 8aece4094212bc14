# Two pods that each want a GPU with InfiniBand on its PCIe switch, near each other on the fabric.
# `count` is the number of hosts that the job takes.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels:
        carto.hw/group: train
      annotations:
        carto.hw/needs: '{"count": 2, "nic_type": "infiniband", "nic_class": "PIX"}'
    spec:
      schedulerName: carto
      restartPolicy: Never
      containers:
        - name: train
          image: registry.example/train
          resources:
            limits: {nvidia.com/gpu: 1}
