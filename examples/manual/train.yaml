# Two nodes of 8 GPUs, for four hours at most.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    abreast.dev/queue: default
  annotations:
    abreast.dev/spec: |
      maxRuntimeSeconds: 14400
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 8}
