# A patch for a GPU Operator with cdi.nriPluginEnabled=true, which has no runtime class.
# Add carto to NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES in its toolkit.env, or it ignores the annotation.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: carto-agent-gpu-operator, namespace: carto}
spec:
  template:
    metadata:
      annotations:
        nvidia.cdi.k8s.io/container.carto: management.nvidia.com/gpu=all
    spec:
      runtimeClassName: null
      initContainers:
        # A container that starts before the plugin would stay without NVML.
        - name: await-toolkit
          image: carto
          command: [sh, -c, "until [ -f /validations/toolkit-ready ]; do sleep 5; done"]
          volumeMounts:
            - {name: validations, mountPath: /validations, readOnly: true}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {cpu: 100m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: validations, hostPath: {path: /run/nvidia/validations, type: DirectoryOrCreate}}
