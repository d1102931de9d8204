# A master and a worker, of 8 GPUs each.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: example
  labels:
    abreast.dev/queue: default
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: busybox:1.37
              command: [sleep, "30"]
              resources:
                requests: {cpu: "8", memory: 32Gi}
                limits: {nvidia.com/gpu: 8}
    Worker:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: busybox:1.37
              command: [sleep, "30"]
              resources:
                requests: {cpu: "8", memory: 32Gi}
                limits: {nvidia.com/gpu: 8}
