# One agent on each node publishes its hardware. policy.yaml narrows these rights to that node.
apiVersion: v1
kind: ServiceAccount
metadata: {name: carto-agent, namespace: carto}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: carto-agent
rules:
  - {apiGroups: [carto.hw], resources: [hostgraphs], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: carto-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: carto-agent}
subjects:
  - {kind: ServiceAccount, name: carto-agent, namespace: carto}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: carto-agent, namespace: carto}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: carto-agent, namespace: carto}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: carto-agent}
subjects:
  - {kind: ServiceAccount, name: carto-agent, namespace: carto}
---
# Only the container runtime can give an unprivileged pod NVML, and so the NVLinks: it mounts the
# library, makes the device files and opens the device cgroup. But a pod that asks for this cannot
# start on a node without NVIDIA's driver. So there are three DaemonSets, and each node matches one.
apiVersion: v1
kind: List
items:
  # Nodes without NVIDIA GPUs, and those whose driver the GPU Operator is replacing.
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: carto-agent, namespace: carto}
    spec:
      selector:
        matchLabels: {app.kubernetes.io/name: carto-agent}
      updateStrategy: &strategy
        rollingUpdate: {maxUnavailable: 10%}
      template:
        metadata:
          labels: {app.kubernetes.io/name: carto-agent}
        spec:
          <<: &pod
            serviceAccountName: carto-agent
            priorityClassName: carto
            enableServiceLinks: false  # a Service called carto would set CARTO_PORT
            tolerations: [{operator: Exists}]
            securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
            volumes:
              - {name: sys, hostPath: {path: /sys, type: Directory}}
          nodeSelector: {kubernetes.io/os: linux}
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - {key: nvidia.com/gpu.deploy.container-toolkit, operator: DoesNotExist}
                      - {key: nvidia.com/gpu.present, operator: NotIn, values: ["true"]}
                  - matchExpressions:
                      - {key: nvidia.com/gpu.deploy.container-toolkit, operator: Exists}
                      - {key: nvidia.com/gpu.deploy.container-toolkit, operator: NotIn, values: ["true"]}
          containers:
            - <<: &container
                name: carto
                image: carto
                volumeMounts:
                  - {name: sys, mountPath: /host/sys, readOnly: true}
                resources:
                  requests: {cpu: 10m, memory: 100Mi}
                  limits: {cpu: "1", memory: 256Mi}
                # It listens only on the pod's loopback, which the kubelet's HTTP probes cannot reach.
                startupProbe: {exec: {command: [carto, ping]}, periodSeconds: 3, timeoutSeconds: 10, failureThreshold: 40}
                livenessProbe: {exec: {command: [carto, ping]}, periodSeconds: 60, timeoutSeconds: 10}
                securityContext:
                  allowPrivilegeEscalation: false
                  readOnlyRootFilesystem: true
                  capabilities: {drop: [ALL]}
              env:
                - &node
                  name: CARTO_PUBLISH
                  valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
                - {name: NVIDIA_VISIBLE_DEVICES, value: void}  # whatever the base image sets

  # The GPU Operator's nodes, where NVIDIA's runtime is not the default. See also nri.yaml.
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: carto-agent-gpu-operator, namespace: carto}
    spec:
      selector:
        matchLabels: {app.kubernetes.io/name: carto-agent-gpu-operator}
      updateStrategy: *strategy
      template:
        metadata:
          labels: {app.kubernetes.io/name: carto-agent-gpu-operator}
        spec:
          <<: *pod
          runtimeClassName: nvidia
          nodeSelector: {kubernetes.io/os: linux, nvidia.com/gpu.deploy.container-toolkit: "true"}
          containers:
            - <<: *container
              env: &with-nvml
                - *node
                - {name: NVIDIA_VISIBLE_DEVICES, value: all}
                - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}

  # Other nodes with NVIDIA GPUs. They may have no runtime class, so this relies on their default.
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: carto-agent-nvidia, namespace: carto}
    spec:
      selector:
        matchLabels: {app.kubernetes.io/name: carto-agent-nvidia}
      updateStrategy: *strategy
      template:
        metadata:
          labels: {app.kubernetes.io/name: carto-agent-nvidia}
        spec:
          <<: *pod
          nodeSelector: {kubernetes.io/os: linux, nvidia.com/gpu.present: "true"}
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - {key: nvidia.com/gpu.deploy.container-toolkit, operator: DoesNotExist}
          containers:
            - <<: *container
              env: *with-nvml
