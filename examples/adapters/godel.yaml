# Runs unchanged with `adapters: [godel]`.
apiVersion: scheduling.godel.kubewharf.io/v1alpha1
kind: PodGroup
metadata:
  name: godel
spec:
  minMember: 2
  affinity:
    podGroupAffinity:
      required: [{topologyKey: topology.kubernetes.io/zone}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: godel
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations:
        godel.bytedance.com/pod-group-name: godel
    spec:
      schedulerName: godel-scheduler
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
