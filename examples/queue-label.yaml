# No PodGroup: the queue label makes a gang of the Job's pods.
apiVersion: batch/v1
kind: Job
metadata:
  name: queue-label
spec:
  completions: 4
  parallelism: 4
  template:
    metadata:
      labels:
        abreast.dev/queue: default
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
