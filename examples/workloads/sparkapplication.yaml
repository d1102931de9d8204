# A driver, which then creates two executors of 8 GPUs.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: example
  labels:
    abreast.dev/queue: default
spec:
  type: Scala
  mode: cluster
  sparkVersion: 4.0.0
  image: spark:4.0.0
  mainClass: org.apache.spark.examples.SparkPi
  mainApplicationFile: local:///opt/spark/examples/jars/spark-examples.jar
  driver:
    cores: 1
    memory: 2g
    template:
      spec:
        containers:
          - name: spark-kubernetes-driver
            image: spark:4.0.0
            command: [sleep, "30"]
  executor:
    instances: 2
    cores: 8
    memory: 32g
    gpu: {name: nvidia.com/gpu, quantity: 8}
    template:
      spec:
        containers:
          - name: spark-kubernetes-executor
            image: spark:4.0.0
            command: [sleep, "30"]
