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
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: carto-agent, namespace: carto}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: carto-agent}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: carto-agent}
    spec:
      serviceAccountName: carto-agent
      enableServiceLinks: false  # a Service called carto would set CARTO_PORT
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: carto
          image: carto
          env:
            - name: CARTO_PUBLISH
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # Where NVIDIA's runtime is the default, these bring in NVML, and so the NVLinks.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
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
      volumes:
        - {name: sys, hostPath: {path: /sys, type: Directory}}
