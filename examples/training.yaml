# Four workers that start together or not at all.
apiVersion: abreast.dev/v1alpha1
kind: PodGroup
metadata:
  name: training
spec:
  minMember: 4
---
apiVersion: batch/v1
kind: Job
metadata:
  name: training
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # With this rule, a member that Abreast has to replace costs the Job no retry.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    metadata:
      labels:
        abreast.dev/pod-group: training
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
