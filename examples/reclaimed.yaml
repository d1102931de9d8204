# node-1 offers four cores that its pods request but don't use, and a gang of two runs on them.
apiVersion: abreast.dev/v1alpha1
kind: QoSNodeResource
metadata:
  name: node-1  # the node's name
spec:
  reclaimed: {cpu: "4", memory: 8Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: reclaimed
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        abreast.dev/pod-group: reclaimed
        abreast.dev/qos: reclaimed
      annotations:
        abreast.dev/min-member: "2"
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            limits: {cpu: "2", memory: 1Gi}
