# Abreast binds these pods itself, with no gate and no kube-scheduler.
apiVersion: batch/v1
kind: Job
metadata:
  name: direct
spec:
  completions: 4
  parallelism: 4
  template:
    metadata:
      labels:
        abreast.dev/queue: default
    spec:
      schedulerName: abreast
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
