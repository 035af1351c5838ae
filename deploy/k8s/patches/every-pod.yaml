# Every pod of Readygate, NATS included.
- {op: add, path: /spec/template/spec/priorityClassName, value: readygate}
- {op: add, path: /spec/template/spec/nodeSelector, value: {kubernetes.io/os: linux}}
# A rule may hold every node. Tolerating every NoExecute taint too would keep these pods on a dead node for ever.
- op: add
  path: /spec/template/spec/tolerations
  value:
  - {operator: Exists, effect: NoSchedule}
  # These two match no taint. They keep the API server from adding its own, which tolerate a dead node for 5 minutes:
  # with NoSchedule tolerated as well, the scheduler could put each replacement back on that node.
  - {key: node.kubernetes.io/unreachable, operator: Equal, value: never, effect: NoExecute}
  - {key: node.kubernetes.io/not-ready, operator: Equal, value: never, effect: NoExecute}
# A rule may hold cluster DNS too, so addresses come from the Services' variables and names from the node's resolver.
- {op: add, path: /spec/template/spec/dnsPolicy, value: Default}
- {op: add, path: /spec/template/spec/enableServiceLinks, value: true}
- op: add
  path: /spec/template/spec/topologySpreadConstraints
  value:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {app.kubernetes.io/name: readygate}
    matchLabelKeys: [app.kubernetes.io/component]
- op: add
  path: /spec/template/spec/securityContext
  value:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
- op: add
  path: /spec/template/spec/containers/0/securityContext
  value:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
