# Reports Calico's readiness endpoint. Cilium's is http://127.0.0.1:9879/healthz. Apply ../reporters first.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cni-reporter, namespace: node-reporters}
spec:
  selector:
    matchLabels: {app: cni-reporter}
  template:
    metadata:
      labels: {app: cni-reporter}
    spec:
      serviceAccountName: cni
      priorityClassName: system-node-critical
      hostNetwork: true # there is no pod network yet
      tolerations:
      - operator: Exists # it must run on a held node, or that node is never released
      containers:
      - name: reporter
        image: readygate:0.1.0 # the image that Readygate's services run
        command: [readygate, report]
        env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - {name: CONDITION_TYPE, value: example.com/NetworkReady}
        - {name: CHECK_ENDPOINT, value: "http://127.0.0.1:9099/readiness"}
        - {name: CHECK_INTERVAL, value: 10s}
        - {name: FAILURE_THRESHOLD, value: "3"}
        resources:
          requests: {cpu: 10m, memory: 64Mi}
          limits: {memory: 128Mi}
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
