{{- define "abreast.hook" -}}
name: abreast-uninstall
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
# These rights exist only while the release is being removed.
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ quote .Release.Namespace }}
  {{- include "abreast.hook" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "abreast.hook" . | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingwebhookconfigurations
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
    resourceNames: [abreast, abreast-members, abreast-queued, abreast-new-pods, abreast-user, abreast-questions]
    verbs: [get, delete]
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [abreast], verbs: [patch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [abreast-config], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [abreast-run-times], verbs: [list, delete]}
  - {apiGroups: [abreast.dev], resources: [podgroups], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
  {{- range concat (.Files.Get "files/workloads.yaml" | fromYaml).kinds (.Values.config.workloads | default list) }}
  - {apiGroups: [{{ dir .apiVersion | quote }}], resources: [{{ include "abreast.plural" . | quote }}], verbs: [list, patch]}
  {{- end }}
  - {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, patch, delete]}
  - {apiGroups: [""], resources: [nodes, namespaces], verbs: [list]}
  - {apiGroups: [""], resources: [pods/status, nodes, nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list, delete]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [abreast], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "abreast.hook" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: abreast-uninstall}
subjects: [{kind: ServiceAccount, name: abreast-uninstall, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ quote .Release.Namespace }}
  {{- include "abreast.hook" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 2
  template:
    spec:
      serviceAccountName: abreast-uninstall
      restartPolicy: Never
      {{- include "abreast.pod" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "abreast.container" . | nindent 10 }}
          # It has the operator's priority, so on a full cluster larger requests would preempt someone's work.
          resources: {{ toJson (merge (dict "requests" (dict "cpu" "1m" "memory" "16Mi")) .Values.resources) }}
          args: [uninstall, --yes, --operator-namespace={{ .Release.Namespace }}]
