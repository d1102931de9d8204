# A head and two workers of 8 GPUs, and then a submitter.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: example
  labels:
    abreast.dev/queue: default
spec:
  entrypoint: sleep 30
  shutdownAfterJobFinishes: true  # without this, a RayJob can't be suspended
  rayClusterSpec:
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
