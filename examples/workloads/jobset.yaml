# A driver, and two workers of 8 GPUs.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: example
  labels:
    abreast.dev/queue: default
spec:
  replicatedJobs:
    - name: driver
      template:
        spec:
          completionMode: Indexed
          completions: 1
          parallelism: 1
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: driver
                  image: busybox:1.37
                  command: [sleep, "30"]
                  resources:
                    requests: {cpu: "1", memory: 2Gi}
    - name: workers
      template:
        spec:
          completionMode: Indexed
          completions: 2
          parallelism: 2
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: worker
                  image: busybox:1.37
                  command: [sleep, "30"]
                  resources:
                    requests: {cpu: "8", memory: 32Gi}
                    limits: {nvidia.com/gpu: 8}
