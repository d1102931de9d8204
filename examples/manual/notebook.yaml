# One GPU for eight hours, and no preemption. Put your notebook's image and command in place of these.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  labels:
    abreast.dev/queue: default
  annotations:
    abreast.dev/spec: |
      preemptible: false
      maxRuntimeSeconds: 28800
spec:
  restartPolicy: Never
  containers:
    - name: notebook
      image: busybox:1.37
      command: [sleep, "28800"]
      ports: [{containerPort: 8888}]
      resources:
        limits: {nvidia.com/gpu: 1}
