# Confines each ServiceAccount of the namespace node-reporters to one condition of the node that its pod runs on.
# Without this, update on nodes/status reaches every node's conditions, capacity, labels and annotations.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: node-reporters}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  matchConditions:
  - name: is-a-reporter
    expression: request.userInfo.username.startsWith('system:serviceaccount:node-reporters:')
  variables:
  # Add a line for each reporter: its ServiceAccount, and the condition that it writes.
  - name: conditionOf
    expression: >-
      {
        'gpu-driver': 'example.com/DriverReady',
        'cni': 'example.com/NetworkReady'
      }
  - name: ownCondition
    expression: variables.conditionOf[?request.userInfo.username.split(':')[3]].orValue('')
  # The API server puts the node of the token's pod there, so a reporter cannot choose it.
  - name: ownNodes
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
  - name: new
    expression: dyn(object)
  - name: old
    expression: dyn(oldObject)
  validations:
  - expression: variables.ownCondition != ''
    reason: Forbidden
    message: the policy names no condition for this reporter
  - expression: object.metadata.name in variables.ownNodes
    reason: Forbidden
    message: a reporter may write only to the node that its pod runs on
  - expression: >-
      variables.new.status.?conditions.orValue([]).filter(c, c.type != variables.ownCondition) ==
      variables.old.status.?conditions.orValue([]).filter(c, c.type != variables.ownCondition)
    reason: Forbidden
    messageExpression: "'this reporter may write only the condition ' + variables.ownCondition"
  # Field by field and in both directions, so that fields of later Kubernetes versions are covered too.
  - expression: >-
      variables.old.status.all(field, field == 'conditions' || field in variables.new.status) &&
      variables.new.status.all(field, field == 'conditions' ||
        (field in variables.old.status && variables.new.status[field] == variables.old.status[field]))
    reason: Forbidden
    message: a reporter may change nothing in the status but its condition
  - expression: >-
      variables.old.metadata.all(field, field == 'managedFields' || field in variables.new.metadata) &&
      variables.new.metadata.all(field, field == 'managedFields' ||
        (field in variables.old.metadata && variables.new.metadata[field] == variables.old.metadata[field]))
    reason: Forbidden
    message: a reporter may not change labels, annotations or other metadata
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: node-reporters}
spec:
  policyName: node-reporters
  validationActions: [Deny]
