# If one worker is lost, all four start again.
apiVersion: abreast.dev/v1alpha1
kind: PodGroup
metadata:
  name: restart
spec:
  minMember: 4
  memberLossPolicy: Restart
---
apiVersion: batch/v1
kind: Job
metadata:
  name: restart
spec:
  completions: 4
  parallelism: 4
  # With this rule, a drain or a repair costs the Job no retry.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    metadata:
      labels:
        abreast.dev/pod-group: restart
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
