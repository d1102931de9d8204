# Runs unchanged with `adapters: [kueue]`.
apiVersion: batch/v1
kind: Job
metadata:
  name: kueue
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        kueue.x-k8s.io/pod-group-name: kueue
        kueue.x-k8s.io/queue-name: default
      annotations:
        kueue.x-k8s.io/pod-group-total-count: "2"
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
