# Runs unchanged with `adapters: [pfnet]`.
apiVersion: batch/v1
kind: Job
metadata:
  name: pfnet
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations:
        gang-scheduling.preferred.jp/gang-name: my_gang
        gang-scheduling.preferred.jp/gang-size: "2"
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
