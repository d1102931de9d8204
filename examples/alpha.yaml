# Two whole GPU nodes, for the tasks in the manual.
apiVersion: abreast.dev/v1alpha1
kind: PodGroup
metadata:
  name: alpha
spec:
  minMember: 2
---
apiVersion: batch/v1
kind: Job
metadata:
  name: alpha
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        abreast.dev/pod-group: alpha
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 8}
