# A parameter server and at least two workers. The other two workers start wherever there is room.
apiVersion: abreast.dev/v1alpha1
kind: PodGroup
metadata:
  name: roles
spec:
  minMember: 3
  minRoleMember: {ps: 1, worker: 2}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: roles-ps
spec:
  template:
    metadata:
      labels: {abreast.dev/pod-group: roles, abreast.dev/role: ps}
    spec:
      restartPolicy: Never
      containers:
        - {name: ps, image: "busybox:1.37", command: [sleep, "60"], resources: {requests: {cpu: 200m}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: roles-workers
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      labels: {abreast.dev/pod-group: roles, abreast.dev/role: worker}
    spec:
      restartPolicy: Never
      containers:
        - {name: worker, image: "busybox:1.37", command: [sleep, "60"], resources: {requests: {cpu: 100m}}}
