# A second kube-scheduler, for pods with `schedulerName: carto`. carto sits beside it on loopback,
# so it needs no credentials there, and no other pod's scheduling depends on carto.
apiVersion: v1
kind: ServiceAccount
metadata: {name: carto-scheduler, namespace: carto}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: carto-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - {kind: ServiceAccount, name: carto-scheduler, namespace: carto}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: carto-scheduler-volumes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - {kind: ServiceAccount, name: carto-scheduler, namespace: carto}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: carto-scheduler, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [carto-scheduler], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: carto-scheduler, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: carto-scheduler}
subjects:
  - {kind: ServiceAccount, name: carto-scheduler, namespace: carto}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: carto-scheduler, namespace: carto}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles:
      - schedulerName: carto
        # Preemption has a sample of its own, and a pod that it misses may wait five minutes.
        pluginConfig: [{name: DefaultPreemption, args: {minCandidateNodesPercentage: 100}}]
    leaderElection: {leaderElect: true, resourceNamespace: kube-system, resourceName: carto-scheduler}
    # The extender sees only the sample, which by default can miss every host that fits,
    # or the leaf where a group has begun.
    percentageOfNodesToScore: 100
    extenders:
      - urlPrefix: http://127.0.0.1:8000
        filterVerb: filter
        prioritizeVerb: prioritize
        preemptVerb: preempt  # without it, pods are evicted from nodes that carto then refuses
        weight: 20  # one step on the fabric outweighs the default plugins' spreading
        nodeCacheCapable: true
        httpTimeout: 10s
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: carto-scheduler, namespace: carto}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: carto-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: carto-scheduler}
    spec:
      serviceAccountName: carto-scheduler
      priorityClassName: carto
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        - name: carto
          image: carto
          restartPolicy: Always  # a sidecar: the scheduler starts once it knows the cluster
          env:
            - {name: CARTO_KUBERNETES, value: "true"}
            - name: CARTO_FABRIC
              valueFrom: {configMapKeyRef: {name: carto-fabric, key: paths, optional: true}}
          volumeMounts:
            - {name: fabric, mountPath: /etc/carto/fabric, readOnly: true}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          startupProbe: {exec: {command: [carto, ping]}, periodSeconds: 2, timeoutSeconds: 10, failureThreshold: 150}
          livenessProbe: {exec: {command: [carto, ping]}, periodSeconds: 30, timeoutSeconds: 10}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: kube-scheduler
          image: registry.k8s.io/kube-scheduler
          command: [kube-scheduler, --config=/etc/kubernetes/carto/config.yaml]
          volumeMounts:
            - {name: config, mountPath: /etc/kubernetes/carto, readOnly: true}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "4", memory: 4Gi}
          readinessProbe: {httpGet: {path: /readyz, port: 10259, scheme: HTTPS}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /livez, port: 10259, scheme: HTTPS}, initialDelaySeconds: 15, timeoutSeconds: 10}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: config, configMap: {name: carto-scheduler}}
        - {name: fabric, configMap: {name: carto-fabric, optional: true}}
