# Services that request the whole sandbox and use a quarter of it, and a gang that runs on what they leave idle.
apiVersion: v1
kind: List
items:
  - {apiVersion: abreast.dev/v1alpha1, kind: QoSNodeResource, metadata: {name: node-1}, spec: {source: Metrics}}
  - {apiVersion: abreast.dev/v1alpha1, kind: QoSNodeResource, metadata: {name: node-2}, spec: {source: Metrics}}
  - {apiVersion: abreast.dev/v1alpha1, kind: QoSNodeResource, metadata: {name: node-3}, spec: {source: Metrics}}
  - {apiVersion: abreast.dev/v1alpha1, kind: QoSNodeResource, metadata: {name: node-4}, spec: {source: Metrics}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: services
spec:
  replicas: 4
  selector:
    matchLabels: {app: service}
  template:
    metadata:
      labels: {app: service}
      annotations: {sandbox.abreast.dev/usage: "cpu=16,memory=64Gi"}
    spec:
      containers:
        - {name: service, image: "busybox:1.37", command: [sleep, inf], resources: {requests: {cpu: "64", memory: 256Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: scavenger
spec:
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    metadata:
      labels: {abreast.dev/pod-group: scavenger, abreast.dev/qos: reclaimed}
      annotations: {abreast.dev/min-member: "4"}
    spec:
      restartPolicy: Never
      containers:
        - {name: worker, image: "busybox:1.37", command: [sleep, "3600"], resources: {limits: {cpu: "24", memory: 96Gi}}}
