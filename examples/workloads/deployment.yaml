# Two independent replicas of 8 GPUs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: example
  labels:
    abreast.dev/queue: default
spec:
  replicas: 2
  selector:
    matchLabels:
      app: example
  template:
    metadata:
      labels:
        app: example
    spec:
      containers:
        - name: server
          image: busybox:1.37
          command: [sleep, "30"]
          resources:
            requests: {cpu: "8", memory: 32Gi}
            limits: {nvidia.com/gpu: 8}
