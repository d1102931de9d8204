# Six workers of 8 GPUs. On a smaller cluster the gang times out, and its pods stay at the gate.
apiVersion: abreast.dev/v1alpha1
kind: PodGroup
metadata:
  name: too-big
spec:
  minMember: 6
  scheduleTimeoutSeconds: 10
---
apiVersion: batch/v1
kind: Job
metadata:
  name: too-big
spec:
  completions: 6
  parallelism: 6
  template:
    metadata:
      labels:
        abreast.dev/pod-group: too-big
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            limits: {nvidia.com/gpu: 8}
