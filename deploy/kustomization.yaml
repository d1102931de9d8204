# All but this file and namespace.yaml are generated from chart/.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crds
  - namespace.yaml
  - rbac.yaml
  - tenants.yaml
  - priorities.yaml
  - config.yaml
  - webhook.yaml
  - deployment.yaml
images:
  # Set newName to where you pushed the image.
  - name: abreast
    newName: abreast
    newTag: 0.1.0
