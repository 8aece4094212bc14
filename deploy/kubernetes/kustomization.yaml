apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [store.yaml, policy.yaml, agent.yaml, server.yaml, scheduler.yaml]
# patches: [{path: nri.yaml}]  # if the GPU Operator runs its NRI plugin
images:
  # Build the Dockerfile, push it, and name it here.
  - {name: carto, newName: registry.example/carto, newTag: 0.1.0}
  - {name: registry.k8s.io/kube-scheduler, newTag: v1.34.3}  # the cluster's own version
