# Three teams on two models of GPU, and a Job that takes H100s, or else A100s.
# For a sandbox with such nodes: abreast sandbox --pool H100=6x8 --pool A100=3x8
apiVersion: abreast.dev/v1alpha1
kind: Flavor
metadata: {name: h100}
spec:
  nodeSelector: {nvidia.com/gpu.product: H100}
---
apiVersion: abreast.dev/v1alpha1
kind: Flavor
metadata: {name: a100}
spec:
  nodeSelector: {nvidia.com/gpu.product: A100}
---
apiVersion: abreast.dev/v1alpha1
kind: Queue
metadata: {name: vision}
spec:
  flavors:
    - {name: h100, deserved: {nvidia.com/gpu: 32}, guarantee: {nvidia.com/gpu: 16}}
    - {name: a100, deserved: {nvidia.com/gpu: 8}}
---
apiVersion: abreast.dev/v1alpha1
kind: Queue
metadata: {name: speech}
spec:
  flavors:
    - {name: h100, deserved: {nvidia.com/gpu: 16}, capability: {nvidia.com/gpu: 24}}
    - {name: a100, deserved: {nvidia.com/gpu: 8}}
---
apiVersion: abreast.dev/v1alpha1
kind: Queue
metadata: {name: robots}
spec:
  flavors:
    - {name: a100, deserved: {nvidia.com/gpu: 8}}
    - {name: h100, deserved: {nvidia.com/gpu: 0}}   # only what the others leave idle
---
apiVersion: batch/v1
kind: Job
metadata:
  name: segment
  labels: {abreast.dev/queue: vision}
spec:
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: worker, image: busybox:1.37, command: [sleep, "30"], resources: {limits: {nvidia.com/gpu: 8}}}
