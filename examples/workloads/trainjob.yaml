# An initializer that runs to its end, and then two nodes of 8 GPUs.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: example
spec:
  mlPolicy:
    numNodes: 1
  template:
    spec:
      replicatedJobs:
        - name: dataset-initializer
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer
            spec:
              template:
                spec:
                  restartPolicy: Never
                  containers:
                    - name: dataset-initializer
                      image: busybox:1.37
                      command: [sleep, "30"]
                      resources:
                        requests: {cpu: "1", memory: 2Gi}
        - name: node
          dependsOn:
            - {name: dataset-initializer, status: Complete}
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              template:
                spec:
                  restartPolicy: Never
                  containers:
                    - name: node
                      image: busybox:1.37
                      command: [sleep, "30"]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: example
  labels:
    abreast.dev/queue: default
spec:
  runtimeRef:
    kind: TrainingRuntime
    name: example
  trainer:
    numNodes: 2
    resourcesPerNode:
      requests: {cpu: "8", memory: 32Gi}
      limits: {nvidia.com/gpu: 8}
