# Runs unchanged with `adapters: [volcano]`.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: vision
spec:
  weight: 2
  capability: {cpu: "16"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: volcano
spec:
  minMember: 2
  queue: vision
---
apiVersion: batch/v1
kind: Job
metadata:
  name: volcano
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations:
        scheduling.k8s.io/group-name: volcano
    spec:
      schedulerName: volcano
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
