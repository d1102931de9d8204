# Generated from chart/ by `make generate`.
apiVersion: v1
kind: ConfigMap
metadata: {name: abreast-config, namespace: "abreast-system"}
data:
  config.yaml: |
    webhook:
      hosts:
      - abreast.abreast-system.svc
      issuer: Self
      port: 10250
