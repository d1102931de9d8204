apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crds
  - namespace.yaml
  - rbac.yaml
  - webhook.yaml
  - deployment.yaml
configMapGenerator:
  - name: abreast-config
    namespace: abreast-system
    files: [config.yaml]
images:
  # Set newName to where you pushed the image.
  - name: abreast
    newName: abreast
    newTag: 0.1.0
