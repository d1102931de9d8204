{{- if eq .Values.gate "policy" -}}
{{- if .Values.adapters }}{{ fail "adapters need gate: webhook" }}{{ end }}
{{- $version := "" }}
{{- range list "v1alpha1" "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}{{ $version = . }}{{ end }}
{{- end }}
{{- if not $version }}{{ fail "gate: policy needs MutatingAdmissionPolicy, which this cluster does not serve" }}{{ end -}}
# The API server adds the gate by itself, so members are still created while the operator is down.
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata: {name: abreast}
spec:
  matchConstraints:
    namespaceSelector:
      {{- include "abreast.namespaces" (list .) | nindent 6 }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: has-no-node
      expression: "!has(object.spec.nodeName)"
  variables:
    - name: labelled
      expression: >-
        has(object.metadata.labels) && {{ (include "abreast.marks" . | fromJson).labels | toJson }}.exists(key, key in object.metadata.labels)
    - name: rerouted
      expression: object.spec.schedulerName == "abreast" && has(object.spec.resourceClaims)
    - name: queued
      expression: >-
        variables.rerouted || has(namespaceObject.metadata.labels) && "abreast.dev/queue" in namespaceObject.metadata.labels
    - name: gated
      expression: >-
        (variables.labelled || variables.queued) && (object.spec.schedulerName != "abreast" || variables.rerouted)
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          variables.queued && !variables.labelled ?
          Object{metadata: Object.metadata{labels: {"abreast.dev/queue": ""}}} : Object{}
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          variables.gated ? Object{spec: Object.spec{
          schedulerName: variables.rerouted ? "default-scheduler" : object.spec.schedulerName,
          schedulingGates: [Object.spec.schedulingGates{name: "abreast.dev/gang"}]}} : Object{}
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata: {name: abreast}
spec: {policyName: abreast}
{{- end }}
