# One node, with no time limit. When it is stopped, it has two minutes to save a checkpoint.
apiVersion: batch/v1
kind: Job
metadata:
  name: resumable
  labels:
    abreast.dev/queue: default
spec:
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 8}
