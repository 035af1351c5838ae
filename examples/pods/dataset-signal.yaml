# Pods labelled needs=dataset wait for the Signal that their label `batch` names. Whatever stages the data ends with:
#   readygate signal set run-42 --message "1.2 TB staged"
# The namespace needs the label readygate.dev/managed: "true".
apiVersion: readygate.dev/v1alpha1
kind: GatePolicy
metadata: {name: dataset}
spec:
  owner: data-platform
  podSelector:
    matchLabels: {needs: dataset}
  requirements:
  - signal: {nameFromLabel: batch}
  timeout: 30m
  onTimeout: Retry
  retry: {limit: 3, backoff: 10m}
---
apiVersion: batch/v1
kind: Job
metadata: {name: run-42}
spec:
  parallelism: 3
  completions: 3
  template:
    metadata:
      labels: {needs: dataset, batch: run-42}
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: registry.example.com/score:1}
