# One group for each replica: a leader and three workers in one rack. Needs the LeaderWorkerSet controller.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: serve}
spec:
  replicas: 2
  startupPolicy: LeaderCreated # LeaderReady would wait for the leader, which waits for its workers
  leaderWorkerTemplate:
    size: 4
    workerTemplate:
      metadata:
        annotations:
          readygate.dev/min-count: "4"
          readygate.dev/topology-key: topology.example.com/rack
          readygate.dev/group-by: leaderworkerset.sigs.k8s.io/name,leaderworkerset.sigs.k8s.io/group-index
      spec:
        containers:
        - name: server
          image: registry.example.com/serve:1
          resources:
            limits: {nvidia.com/gpu: 8}
