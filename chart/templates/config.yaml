apiVersion: v1
kind: ConfigMap
metadata: {name: abreast-config, namespace: {{ quote .Release.Namespace }}}
data:
  config.yaml: |
    {{- include "abreast.config" . | nindent 4 }}
{{- if dig "autoscaling" "placeholders" false .Values.config }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: abreast-scout}
description: Pods that show an autoscaler what a gang lacks. Any other pod may take their room.
value: -1
preemptionPolicy: Never
{{- end }}
