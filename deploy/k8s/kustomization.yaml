# `readygate install` reads this tree without kustomize, and knows only the fields that the tree uses today.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- priority-class.yaml
- network-policies.yaml
- crds/gatepolicies.yaml
- crds/nodereadinessrules.yaml
- crds/podgroups.yaml
- crds/signals.yaml
- crds/tenants.yaml
- rbac/admission-webhook.yaml
- rbac/break-glass.yaml
- rbac/condition-watcher.yaml
- rbac/dashboard.yaml
- rbac/gate-releaser.yaml
- rbac/group-planner.yaml
- rbac/leases.yaml
- rbac/rule-evaluator.yaml
- rbac/taint-writer.yaml
- rbac/viewer.yaml
- admission/policies.yaml
- admission/webhooks.yaml
- nats/server.yaml
- services/admission-webhook.yaml
- services/condition-watcher.yaml
- services/dashboard.yaml
- services/gate-releaser.yaml
- services/group-planner.yaml
- services/rule-evaluator.yaml
- services/taint-writer.yaml
configMapGenerator:  # its name ends in a hash of the files, so a change to them restarts NATS
- name: readygate-nats
  namespace: readygate-system
  files: [nats/nats.conf, nats/listen.conf, nats/cluster.conf, nats/users.conf]
  options:
    labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
patches:
- path: patches/every-pod.yaml
  target: {kind: Deployment|StatefulSet}
- path: patches/every-service.yaml
  target: {kind: Deployment}
- path: patches/on-the-bus.yaml
  target: {kind: Deployment, labelSelector: app.kubernetes.io/component!=admission-webhook}
labels:  # an upgrade deletes what has this label and is no longer in the tree
- pairs: {readygate.dev/shipped: "true"}
