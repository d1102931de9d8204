{{- define "abreast.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "abreast.config" -}}
{{- $config := deepCopy .Values.config }}
{{- with .Values.adapters }}{{ $_ := set $config "adapters" . }}{{ end }}
{{- if eq .Values.gate "webhook" }}
{{- $host := .Values.webhook.url | default (printf "https://abreast.%s.svc" .Release.Namespace) | urlParse }}
{{- $issuer := eq .Values.webhook.certificates "self" | ternary "Self" "External" }}
{{- $webhook := dict "hosts" (list $host.hostname) "port" (int .Values.webhook.port) "issuer" $issuer }}
{{- $_ := set $config "webhook" (merge $webhook (dig "webhook" dict $config)) }}
{{- end }}
{{- if and (eq .Values.gate "policy") (not (hasKey $config "gateTemplates")) }}{{ $_ := set $config "gateTemplates" false }}{{ end }}
{{- toYaml $config }}
{{- end }}

{{/* What every pod of ours needs for the restricted Pod Security level, and where it may run. */}}
{{- define "abreast.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "abreast.container" -}}
image: {{ include "abreast.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The namespaces that the gate and the policies cover, with the operator for the queue label, if one is given. */}}
{{- define "abreast.namespaces" -}}
matchExpressions:
  - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote (first .).Release.Namespace }}]}
  {{- range rest . }}
  - {key: abreast.dev/queue, operator: {{ . }}}
  {{- end }}
{{- end }}

{{/* The labels, annotations and scheduler names by which a pod asks for Abreast, as JSON. */}}
{{- define "abreast.marks" -}}
{{- $pfnet := dig "adapterSettings" "pfnetPrefix" "gang-scheduling.preferred.jp/gang" .Values.config }}
{{- $known := dict
  "coscheduling" (dict "labels" (list "scheduling.x-k8s.io/pod-group") "names" (list "scheduler-plugins-scheduler"))
  "volcano" (dict "annotations" (list "scheduling.k8s.io/group-name" "scheduling.volcano.sh/queue-name") "names" (list "volcano") "workloadKeys" (list "scheduling.volcano.sh/group-min-member"))
  "godel" (dict "annotations" (list "godel.bytedance.com/pod-group-name") "names" (list "godel-scheduler"))
  "pfnet" (dict "annotations" (list (printf "%s-name" $pfnet)))
  "kueue" (dict "labels" (list "kueue.x-k8s.io/pod-group-name" "kueue.x-k8s.io/queue-name") "annotations" (list "kueue.x-k8s.io/pod-group-name") "workloadKeys" (list "kueue.x-k8s.io/queue-name"))
  "katalyst" (dict "annotations" (list "katalyst.kubewharf.io/qos_level") "names" (list "katalyst-scheduler"))
}}
{{- $marks := dict "labels" (list "abreast.dev/pod-group" "abreast.dev/queue" "abreast.dev/qos") "annotations" list "names" (list "abreast") "workloadKeys" (list "abreast.dev/queue") }}
{{- range .Values.adapters }}
{{- range $kind, $more := get $known . }}
{{- $_ := set $marks $kind (concat (get $marks $kind) $more) }}
{{- end }}
{{- end }}
{{- toJson $marks }}
{{- end }}

{{- define "abreast.isOurs" -}}
{{- $marks := include "abreast.marks" . | fromJson -}}
has(object.metadata.labels) && {{ toJson $marks.labels }}.exists(key, key in object.metadata.labels) ||
{{- with $marks.annotations }}
has(object.metadata.annotations) && {{ toJson . }}.exists(key, key in object.metadata.annotations) ||
{{- end }}
object.spec.schedulerName in {{ toJson $marks.names }}
{{- end }}

{{/* How the API server calls the webhook at the path that is given. */}}
{{- define "abreast.call" -}}
clientConfig:
  {{- if (first .).Values.webhook.url }}
  url: {{ (first .).Values.webhook.url }}/{{ last . }}
  {{- else }}
  service: {namespace: {{ quote (first .).Release.Namespace }}, name: abreast, path: /{{ last . }}}
  {{- end }}
admissionReviewVersions: [v1]
sideEffects: None
{{- end }}

{{- define "abreast.plural" -}}
{{ .plural | default (printf "%ss" (lower .kind)) }}
{{- end }}

{{/* The webhook's rules for workloads. It takes the root, the operations, and whether only suspendable kinds count. */}}
{{- define "abreast.workloadRules" -}}
{{- $root := first . }}
rules:
  {{- range concat ($root.Files.Get "files/workloads.yaml" | fromYaml).kinds ($root.Values.config.workloads | default list) }}
  - {apiGroups: [{{ dir .apiVersion | quote }}], apiVersions: [{{ base .apiVersion | quote }}], resources: [{{ include "abreast.plural" . | quote }}], operations: {{ index $ 1 }}}
  {{- end }}
{{- end }}

{{/* Leaves out the operator's own writes, and those that let an object be deleted. */}}
{{- define "abreast.usersEdit" -}}
- name: a-users-edit
  expression: >-
    request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:abreast" &&
    !has(object.metadata.deletionTimestamp)
{{- end }}
