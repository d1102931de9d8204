# A parameter server, and two workers of 8 GPUs.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: example
  labels:
    abreast.dev/queue: default
spec:
  runPolicy:
    cleanPodPolicy: Running
  tfReplicaSpecs:
    PS:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: tensorflow
              image: busybox:1.37
              command: [sleep, "30"]
              resources:
                requests: {cpu: "1", memory: 2Gi}
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: tensorflow
              image: busybox:1.37
              command: [sleep, "30"]
              resources:
                requests: {cpu: "8", memory: 32Gi}
                limits: {nvidia.com/gpu: 8}
