# One group: a leader and a worker, of 8 GPUs each.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: example
  labels:
    abreast.dev/queue: default
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    leaderTemplate:
      spec:
        containers:
          - name: leader
            image: busybox:1.37
            command: [sleep, "30"]
            resources:
              requests: {cpu: "8", memory: 32Gi}
              limits: {nvidia.com/gpu: 8}
    workerTemplate:
      spec:
        containers:
          - name: worker
            image: busybox:1.37
            command: [sleep, "30"]
            resources:
              requests: {cpu: "8", memory: 32Gi}
              limits: {nvidia.com/gpu: 8}
