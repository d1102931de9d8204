# A label and an annotation are enough. Abreast makes the PodGroup, and it goes when the Job does.
apiVersion: batch/v1
kind: Job
metadata:
  name: no-podgroup
spec:
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels:
        abreast.dev/pod-group: no-podgroup
      annotations:
        abreast.dev/min-member: "3"
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m}
