# A pod labelled after=NAME waits until the Job of that name, in its namespace, is Complete.
# If that has not happened in 6 hours, the pod fails without having run.
apiVersion: readygate.dev/v1alpha1
kind: GatePolicy
metadata: {name: after}
spec:
  podSelector:
    matchExpressions: [{key: after, operator: Exists}]
  requirements:
  - object: {apiVersion: batch/v1, kind: Job, nameFromLabel: after, condition: Complete}
  timeout: 6h
  onTimeout: Cancel
---
apiVersion: batch/v1
kind: Job
metadata: {name: extract}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: registry.example.com/extract:1}
---
apiVersion: batch/v1
kind: Job
metadata: {name: load}
spec:
  backoffLimit: 0 # a cancelled pod counts as a failure; with retries, its replacement would wait 6 hours more
  template:
    metadata:
      labels: {after: extract}
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: registry.example.com/load:1}
