# A driver that starts only when there is room for the three executors that it will create.
apiVersion: abreast.dev/v1alpha1
kind: PodGroup
metadata:
  name: driver
spec:
  minMember: 1
  expected:
    - {role: executor, count: 3, requests: {cpu: "1", memory: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: driver
  labels: {abreast.dev/pod-group: driver, abreast.dev/role: driver}
spec:
  restartPolicy: Never
  containers:
    - {name: driver, image: "busybox:1.37", command: [sleep, "60"], resources: {requests: {cpu: 100m}}}
