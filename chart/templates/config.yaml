apiVersion: v1
kind: ConfigMap
metadata: {name: abreast-config, namespace: {{ quote .Release.Namespace }}}
data:
  config.yaml: |
    {{- include "abreast.config" . | nindent 4 }}
