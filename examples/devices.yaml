# Each of three workers claims four GPUs under one PCIe root, by Dynamic Resource Allocation.
# For a sandbox with such devices: abreast sandbox --dra
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: four-gpus}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 4
            selectors:
              - cel: {expression: "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('40Gi')) >= 0"}
      constraints: [{matchAttribute: resource.kubernetes.io/pcieRoot}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: claiming
  labels: {abreast.dev/queue: default}
spec:
  parallelism: 3
  template:
    spec:
      restartPolicy: Never
      resourceClaims: [{name: gpus, resourceClaimTemplateName: four-gpus}]
      containers:
        - {name: worker, image: busybox:1.37, command: [sleep, "30"], resources: {claims: [{name: gpus}]}}
