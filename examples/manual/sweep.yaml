# 100 trials of one GPU each, ten at a time. Each reads its number from JOB_COMPLETION_INDEX.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  labels:
    abreast.dev/queue: default
  annotations:
    abreast.dev/spec: |
      minMember: 1
spec:
  completionMode: Indexed
  completions: 100
  parallelism: 10
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 1}
