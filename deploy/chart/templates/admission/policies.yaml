{{- $user := include "readygate.user" . }}
{{- $prefixes := include "readygate.gatePrefixes" . -}}
# The API server enforces these itself, so they hold while Readygate is down.
#
# The API server converts the whole object anew for a policy's match conditions, and three times more once it matches.
# So the policies that see every pod and node match only the requests that they may refuse.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: readygate-gates}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - {key: readygate.dev/managed, operator: In, values: ["true", draining]}
    resourceRules:
    - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status]}
  matchConditions:
  - name: the-releaser-oversteps-or-another-touches-what-is-ours
    expression: |-
      request.userInfo.username == '{{ $user }}gate-releaser'
      ? !(
        // The pod has a gate of ours, and keeps all others.
        oldObject.spec.?schedulingGates.orValue([]).exists(gate,
          {{ $prefixes }}.exists(prefix, gate.name.startsWith(prefix)))
        && oldObject.spec.schedulingGates.all(gate,
          {{ $prefixes }}.exists(prefix, gate.name.startsWith(prefix))
          || gate in object.spec.?schedulingGates.orValue([]))
        // Of all else that can change, only its placement and our annotations do.
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && object.spec.containers == oldObject.spec.containers
        && object.spec.?initContainers == oldObject.spec.?initContainers
        && object.spec.?tolerations == oldObject.spec.?tolerations
        && object.spec.?activeDeadlineSeconds == oldObject.spec.?activeDeadlineSeconds
        && oldObject.metadata.?annotations.orValue({}).all(key, object.metadata.?annotations[?key].hasValue())
        && object.metadata.?annotations.orValue({}).all(key,
          key.startsWith('readygate.dev/') || key.startsWith('autoscaling.x-k8s.io/')
          || object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])
      ) : request.userInfo.username == '{{ $user }}evictor'
      ? {{ include "readygate.evictorOversteps" . | indent 6 | trim }} : !(
        // Anyone else keeps our gates, the group label and our annotations.
        oldObject.spec.?schedulingGates.orValue([]).all(gate,
          !{{ $prefixes }}.exists(prefix, gate.name.startsWith(prefix))
          || gate in object.spec.?schedulingGates.orValue([]))
        && object.metadata.?labels[?'readygate.dev/pod-group'] == oldObject.metadata.?labels[?'readygate.dev/pod-group']
        && ['release', 'deadlines', 'decision', 'stopped', 'batch', 'min-count', 'topology-key', 'group-by', 'timeout',
            'bind-timeout', 'on-bind-timeout', 'on-node-held', 'stage-timeout', 'required', 'provisioning-class',
            'preferred-topology-key', 'slice-size', 'slice-by', 'slice-topology-key', 'preemptible'].all(name,
          object.metadata.?annotations[?('readygate.dev/' + name)] == oldObject.metadata.?annotations[?('readygate.dev/' + name)])
      )
  validations:
  - expression: request.userInfo.username != '{{ $user }}evictor'
    reason: Forbidden
    message: of a pod, the evictor may change only its own annotation and condition
  - expression: request.userInfo.username != '{{ $user }}gate-releaser'
    reason: Forbidden
    message: >-
      the gate-releaser may touch only pods with Readygate's gates,
      and may change only those gates, the pod's placement and Readygate's annotations
  - expression: authorizer.group('readygate.dev').resource('gates').namespace(request.namespace).check('override').allowed()
    reason: Forbidden
    message: >-
      only Readygate may remove its gates or change its annotations and group label.
      To decide by hand, get the ClusterRole readygate-break-glass and use `readygate release`
{{ include "readygate.enforce" "readygate-gates" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: readygate-members}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {readygate.dev/managed: "true"}
    objectSelector:
      matchExpressions:
      # The webhook's mark. To match every lone pod would cost the API server a twelfth more for each.
      - {key: readygate.dev/lacks-group, operator: Exists}
      - {key: readygate.dev/pod-group, operator: DoesNotExist}
    resourceRules:
    - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  matchConditions:
  - name: has-the-gang-gate
    expression: object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'readygate.dev/gang')
  validations:
  - expression: "false"
    message: >-
      the pod would wait for a gang that it does not name: it needs the label readygate.dev/pod-group,
      or every label that its annotation readygate.dev/group-by lists
{{ include "readygate.enforce" "readygate-members" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: readygate-gate-releaser}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - {key: readygate.dev/managed, operator: NotIn, values: ["true", draining]}
    resourceRules:
    - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status]}
  matchConditions:
  - name: is-the-releaser-or-the-evictor-oversteps
    expression: |-
      request.userInfo.username == '{{ $user }}gate-releaser' || request.userInfo.username == '{{ $user }}evictor'
      && {{ include "readygate.evictorOversteps" . | indent 6 | trim }}
  validations:
  - expression: request.userInfo.username != '{{ $user }}evictor'
    reason: Forbidden
    message: of a pod, the evictor may change only its own annotation and condition
  - expression: "false"
    reason: Forbidden
    message: the gate-releaser may touch pods only in managed namespaces
{{ include "readygate.enforce" "readygate-gate-releaser" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: readygate-taint-writer}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [nodes]}
  matchConditions:
  - name: the-taint-writer-oversteps
    expression: |-
      request.userInfo.username == '{{ $user }}taint-writer' && !(
        // Without the readiness taints, both lists are the same.
        [[object, oldObject].map(node, node.spec.?taints.orValue([]).filter(taint,
          !['readiness.k8s.io/', 'startup-taint.cluster-autoscaler.kubernetes.io/',
            'status-taint.cluster-autoscaler.kubernetes.io/'].exists(prefix, taint.key.startsWith(prefix))))
        ].all(others, others[0] == others[1])
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && [object.spec, oldObject.spec].all(spec, spec.all(field,
          field == 'taints' || object.spec[?field] == oldObject.spec[?field]))
        && [object, oldObject].all(node, node.metadata.?annotations.orValue({}).all(key,
          key == 'readygate.dev/readiness' || key.startsWith('readiness.k8s.io/bootstrap-completed-')
          || object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key]))
      )
  validations:
  - expression: "false"
    reason: Forbidden
    message: the taint-writer may change only a node's readiness taints and their annotations
{{ include "readygate.enforce" "readygate-taint-writer" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: readygate-rule-evaluator}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {operations: [UPDATE], apiGroups: [readiness.node.x-k8s.io], apiVersions: ["*"], resources: [nodereadinessrules]}
  matchConditions:
  - name: is-the-evaluator
    expression: request.userInfo.username == '{{ $user }}rule-evaluator'
  validations:
  - expression: object.spec == oldObject.spec
    reason: Forbidden
    message: the rule-evaluator may not change a rule's spec
{{ include "readygate.enforce" "readygate-rule-evaluator" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: readygate-leases}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
    resourceRules:
    - {operations: [CREATE, UPDATE, DELETE], apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases]}
  matchConditions:
  - name: is-a-service
    expression: request.userInfo.username.startsWith('{{ $user }}')
  validations:
  - expression: request.name.startsWith(request.userInfo.username.split(':')[3].substring(size('readygate-')) + '-')
    reason: Forbidden
    message: a service may write only its own Leases
{{ include "readygate.enforce" "readygate-leases" }}
