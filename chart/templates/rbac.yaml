{{- $certificate := eq .Values.webhook.certificates "self" | ternary "[get, patch]" "[get]" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: abreast, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: abreast}
rules:
  # Count every pod; hold, release, repair and evict members.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # Notice that kube-scheduler has restarted, and so forgotten the holds.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ dig "scheduling" "schedulerLease" "name" "kube-scheduler" .Values.config | quote }}], verbs: [get]}
  # Direct binding.
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [patch]}
  # Plan, taint reserved nodes, label quarantined ones, mirror reclaimed capacity, and keep autoscalers from held nodes.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [list]}
  - {apiGroups: [abreast.dev], resources: [qosnoderesources], verbs: [create, delete]}
  # Check what kube-scheduler checks: namespace selectors, volumes and devices.
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules], verbs: [list, watch]}
  # Hold devices, by allocating the members' claims.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status, resourceclaims/binding], verbs: [patch]}
  # Say why a gang waits, and why a member does not start.
  - {apiGroups: [""], resources: [events], verbs: [get, list, create, patch]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}
  # Know what a template's pods will ask for.
  - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  # Make a gang from a workload, resume it when there is room, and suspend it to stop it.
  {{- range (.Files.Get "files/workloads.yaml" | fromYaml).rights }}
  - {{ toJson . }}
  {{- end }}
  {{- range .Values.config.workloads }}
  {{- $verbs := empty .suspend | ternary "list, watch" "list, watch, get, patch" }}
  - {apiGroups: [{{ dir .apiVersion | quote }}], resources: [{{ include "abreast.plural" . | quote }}], verbs: [{{ $verbs }}]}
  {{- end }}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [abreast.dev], resources: [podgroups], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [abreast.dev], resources: [qosnoderesources, queues, flavors, nodereservations], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [abreast.dev], resources: [podgroups/status, qosnoderesources/status, queues/status, flavors/status, nodereservations/status], verbs: [patch]}
  # Answer the kubectl plugin.
  - {apiGroups: [abreast.dev], resources: [questions], verbs: [get, list, watch, delete]}
  - {apiGroups: [abreast.dev], resources: [questions/status], verbs: [patch]}
  {{- if has "coscheduling" .Values.adapters }}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups/status], verbs: [patch]}
  {{- end }}
  {{- if has "volcano" .Values.adapters }}
  # Its PodGroup has no status subresource in most versions.
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, podgroups/status, queues/status], verbs: [patch]}
  - {apiGroups: [abreast.dev], resources: [queues], verbs: [create, patch]}
  {{- end }}
  {{- if has "kueue" .Values.adapters }}
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues, cohorts, localqueues, workloadpriorityclasses, resourceflavors], verbs: [list, watch]}
  - {apiGroups: [abreast.dev], resources: [flavors], verbs: [create, patch]}
  # It deletes none, but OpenShift asks that right of whoever changes an object's owners.
  - {apiGroups: [abreast.dev], resources: [queues], verbs: [create, patch, delete]}
  {{- end }}
  {{- if has "godel" .Values.adapters }}
  - {apiGroups: [scheduling.godel.kubewharf.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.godel.kubewharf.io], resources: [podgroups/status], verbs: [patch]}
  {{- end }}
  {{- if has "katalyst" .Values.adapters }}
  - {apiGroups: [node.katalyst.kubewharf.io], resources: [customnoderesources], verbs: [list, watch]}
  - {apiGroups: [abreast.dev], resources: [qosnoderesources], verbs: [patch]}
  {{- end }}
  {{- if eq .Values.gate "webhook" }}
  # Tell the API server to trust the webhook's certificate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [abreast]
    verbs: {{ $certificate }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: abreast}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: abreast}
subjects: [{kind: ServiceAccount, name: abreast, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: abreast, namespace: {{ quote .Release.Namespace }}}
rules:
  # The canary and the placeholders. Abreast can create pods nowhere else.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  # Remind kube-scheduler of a device that both have allocated at once.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete]}
  # Remember how long each user's gangs ran, and each day's usage.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, patch, delete]}
  {{- if dig "autoscaling" "provisioningRequests" true .Values.config }}
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, watch, create, delete]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch, create, delete]}
  {{- end }}
  {{- if eq .Values.gate "webhook" }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [abreast-webhook], verbs: {{ $certificate }}}
  {{- end }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [abreast], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: abreast, namespace: {{ quote .Release.Namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: abreast}
subjects: [{kind: ServiceAccount, name: abreast, namespace: {{ quote .Release.Namespace }}}]
