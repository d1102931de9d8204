# Four nodes of 8 GPUs, for a day at most.
apiVersion: batch/v1
kind: Job
metadata:
  name: large
  labels:
    abreast.dev/queue: default
  annotations:
    abreast.dev/spec: |
      maxRuntimeSeconds: 86400
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 8}
