# Eight workers in one zone, on as few racks as possible, with each four consecutive ranks on one node.
apiVersion: abreast.dev/v1alpha1
kind: PodGroup
metadata:
  name: topology
spec:
  minMember: 8
  topology:
    required: topology.kubernetes.io/zone
    preferred: [example.com/rack]
    segment: {size: 4, key: kubernetes.io/hostname}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: topology
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  template:
    metadata:
      labels:
        abreast.dev/pod-group: topology
    spec:
      restartPolicy: Never
      containers:
        - {name: worker, image: "busybox:1.37", command: [sleep, "60"], resources: {limits: {nvidia.com/gpu: 2}}}
