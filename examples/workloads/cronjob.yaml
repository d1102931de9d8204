# Every minute, a Job of two workers of 8 GPUs.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: example
  labels:
    abreast.dev/queue: default
spec:
  schedule: "* * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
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
              command: [sleep, "30"]
              resources:
                requests: {cpu: "8", memory: 32Gi}
                limits: {nvidia.com/gpu: 8}
