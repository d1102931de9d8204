# Generated from chart/ by `make generate`.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: abreast-canary}
description: The pod that tells Abreast when kube-scheduler has caught up. It never runs.
value: 1000000000
preemptionPolicy: Never
---
# GKE admits pods of the system classes only where a quota covers them. This one is not meant to limit anything.
apiVersion: v1
kind: ResourceQuota
metadata: {name: abreast-critical-pods, namespace: "abreast-system"}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}
