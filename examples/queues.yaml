# Two teams share a lab's GPUs two to one. Each may borrow what the other leaves idle, but for vision's guarantee.
apiVersion: abreast.dev/v1alpha1
kind: Queue
metadata:
  name: lab
spec:
  capability: {nvidia.com/gpu: 32}
---
apiVersion: abreast.dev/v1alpha1
kind: Queue
metadata:
  name: language
spec: {parent: lab, weight: 2}
---
apiVersion: abreast.dev/v1alpha1
kind: Queue
metadata:
  name: vision
spec:
  parent: lab
  guarantee: {nvidia.com/gpu: 8}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: queued
spec:
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {abreast.dev/pod-group: queued, abreast.dev/queue: language}
      annotations: {abreast.dev/min-member: "3"}
    spec:
      restartPolicy: Never
      containers:
        - {name: worker, image: "busybox:1.37", command: [sleep, "60"], resources: {limits: {nvidia.com/gpu: 8}}}
