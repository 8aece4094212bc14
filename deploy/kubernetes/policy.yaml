# All agents share one service account, so RBAC alone would let any of them write for every node.
# A pod's token names its node, and this holds each agent to that one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: carto-agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [carto.hw], apiVersions: ["*"], resources: [hostgraphs], operations: [CREATE, UPDATE]}
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], resources: [leases], operations: [CREATE, UPDATE]}
      - {apiGroups: [""], apiVersions: ["*"], resources: [nodes], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: by-an-agent
      expression: request.userInfo.username == "system:serviceaccount:carto:carto-agent"
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: isNode
      expression: request.resource.resource == "nodes"
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: oldObject.metadata.?labels.orValue({})
  validations:
    - expression: variables.node != "" && object.metadata.name == variables.node
      message: a carto agent may write only for the node that its token names
      reason: Forbidden
    - expression: >-
        !variables.isNode || (
          variables.labels.all(key, key.startsWith("carto.hw/") ||
            (key in variables.oldLabels && variables.oldLabels[key] == variables.labels[key])) &&
          variables.oldLabels.all(key, key.startsWith("carto.hw/") || key in variables.labels) &&
          object.?spec == oldObject.?spec &&
          object.metadata.?annotations == oldObject.metadata.?annotations &&
          object.metadata.?finalizers == oldObject.metadata.?finalizers &&
          object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences)
      message: on a Node, a carto agent may change only the labels that start with carto.hw/
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: carto-agent
spec:
  policyName: carto-agent
  validationActions: [Deny]
