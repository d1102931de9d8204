# One pod of 8 GPUs.
apiVersion: v1
kind: Pod
metadata:
  name: example
  labels:
    abreast.dev/queue: default
spec:
  restartPolicy: Never
  containers:
    - name: worker
      image: busybox:1.37
      command: [sleep, "30"]
      resources:
        requests: {cpu: "8", memory: 32Gi}
        limits: {nvidia.com/gpu: 8}
