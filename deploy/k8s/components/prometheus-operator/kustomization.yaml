# Scraping, alerts, and the dashboard in a ConfigMap that Grafana's sidecar picks up.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [pod-monitor.yaml, prometheus-rule.yaml]
configMapGenerator:
- name: readygate-grafana-dashboard
  namespace: readygate-system
  files: [readygate.json]
  options:
    labels: {grafana_dashboard: "1"}
labels:
- pairs: {readygate.dev/shipped: "true"}
