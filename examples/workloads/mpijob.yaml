# A launcher, and two workers of 8 GPUs.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: example
  labels:
    abreast.dev/queue: default
spec:
  slotsPerWorker: 8
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: launcher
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
            - name: worker
              image: busybox:1.37
              command: [sleep, "30"]
              resources:
                requests: {cpu: "8", memory: 32Gi}
                limits: {nvidia.com/gpu: 8}
