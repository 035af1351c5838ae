# Reports whether the NVIDIA GPU Operator has validated the driver. Apply ../reporters first.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: gpu-driver-reporter, namespace: node-reporters}
spec:
  selector:
    matchLabels: {app: gpu-driver-reporter}
  template:
    metadata:
      labels: {app: gpu-driver-reporter}
    spec:
      serviceAccountName: gpu-driver
      priorityClassName: system-node-critical
      nodeSelector: {pool: gpu}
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
        - {name: CONDITION_TYPE, value: example.com/DriverReady}
        - {name: CHECK_FILE, value: /run/nvidia/validations/driver-ready}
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
        volumeMounts:
        - {name: validations, mountPath: /run/nvidia/validations, readOnly: true}
      volumes:
      - name: validations
        hostPath: {path: /run/nvidia/validations, type: DirectoryOrCreate}
