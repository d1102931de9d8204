# A head, and two workers of 8 GPUs. Ray starts after their commands, and runs until the cluster is deleted.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: example
  labels:
    abreast.dev/queue: default
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.46.0
            command: [sleep, "30"]
            resources:
              requests: {cpu: "1", memory: 2Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: rayproject/ray:2.46.0
              command: [sleep, "30"]
              resources:
                requests: {cpu: "8", memory: 32Gi}
                limits: {nvidia.com/gpu: 8}
