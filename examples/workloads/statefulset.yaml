# Two replicas of 8 GPUs, created together.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: example
  labels:
    abreast.dev/queue: default
spec:
  replicas: 2
  podManagementPolicy: Parallel
  serviceName: example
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
