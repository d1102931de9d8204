# Pods that carry the gate themselves need no webhook: the CRDs and `abreast run` are enough.
apiVersion: batch/v1
kind: Job
metadata:
  name: no-webhook
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        abreast.dev/pod-group: no-webhook
      annotations:
        abreast.dev/min-member: "2"
    spec:
      schedulingGates: [{name: abreast.dev/gang}]
      restartPolicy: Never
      containers:
        - {name: worker, image: "busybox:1.37", command: [sleep, "60"], resources: {requests: {cpu: 100m}}}
