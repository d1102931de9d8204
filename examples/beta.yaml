# Four whole GPU nodes. In the sandbox it has to wait for alpha.
apiVersion: abreast.dev/v1alpha1
kind: PodGroup
metadata:
  name: beta
spec:
  minMember: 4
---
apiVersion: batch/v1
kind: Job
metadata:
  name: beta
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      labels:
        abreast.dev/pod-group: beta
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 8}
