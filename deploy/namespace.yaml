apiVersion: v1
kind: Namespace
metadata:
  name: abreast-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
