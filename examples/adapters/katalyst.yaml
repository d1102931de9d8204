# Runs unchanged with `adapters: [katalyst]`.
# Where Katalyst's agent runs, its CustomNodeResources make the offers, and this first object is not needed.
apiVersion: abreast.dev/v1alpha1
kind: QoSNodeResource
metadata:
  name: node-1
spec:
  reclaimed: {cpu: "4", memory: 8Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: katalyst
spec:
  completions: 1
  parallelism: 1
  template:
    metadata:
      annotations:
        katalyst.kubewharf.io/qos_level: reclaimed_cores
    spec:
      schedulerName: katalyst-scheduler
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            limits:
              resource.katalyst.kubewharf.io/reclaimed_millicpu: 2k
              resource.katalyst.kubewharf.io/reclaimed_memory: 1Gi
