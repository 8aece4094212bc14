# An application that asks its own carto, on the pod's loopback. It needs nothing else of deploy/.
apiVersion: v1
kind: Pod
metadata:
  name: with-carto
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false  # a Service called carto would set CARTO_PORT
  shareProcessNamespace: true  # or the application's pid= would name one of carto's own processes
  securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
  initContainers:
    - name: carto
      image: registry.example/carto:0.1.0
      restartPolicy: Always  # it is up before the application starts, and ends after it
      volumeMounts:
        # Without this mount, carto sees PCI cards but none of the host's interfaces.
        - {name: sys, mountPath: /host/sys, readOnly: true}
      resources:
        requests: {cpu: 10m, memory: 100Mi}
        limits: {cpu: "1", memory: 256Mi}
      startupProbe: {exec: {command: [carto, ping]}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 60}
      livenessProbe: {exec: {command: [carto, ping]}, periodSeconds: 60, timeoutSeconds: 10}
      securityContext: &confined
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
  containers:
    - name: application
      image: registry.example/carto:0.1.0  # stands for yours
      command: [carto, nearest, cpu0, --type, nic, --url, "http://localhost:8000"]
      resources:
        limits: {cpu: "1", memory: 128Mi}
      securityContext: *confined
  volumes:
    - {name: sys, hostPath: {path: /sys, type: Directory}}
