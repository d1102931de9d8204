# Runs unchanged with `adapters: [coscheduling]`.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: cosched
spec:
  minMember: 2
  scheduleTimeoutSeconds: 60
---
apiVersion: batch/v1
kind: Job
metadata:
  name: cosched
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: cosched
    spec:
      schedulerName: scheduler-plugins-scheduler
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
