apiVersion: v1
kind: Namespace
metadata:
  name: readygate-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
