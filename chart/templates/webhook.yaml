{{- if eq .Values.gate "webhook" -}}
{{- if eq .Values.webhook.certificates "self" -}}
# The operator fills this Secret with a certificate, and the caBundles below with its authority.
apiVersion: v1
kind: Secret
metadata: {name: abreast-webhook, namespace: {{ quote .Release.Namespace }}}
{{- else -}}
# A lasting authority signs the certificate, so a renewal does not change what the API server must trust.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: abreast-self-signed, namespace: {{ quote .Release.Namespace }}}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: abreast-authority, namespace: {{ quote .Release.Namespace }}}
spec:
  isCA: true
  commonName: abreast-ca
  duration: 87600h
  secretName: abreast-authority
  issuerRef: {name: abreast-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: abreast, namespace: {{ quote .Release.Namespace }}}
spec:
  ca: {secretName: abreast-authority}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: abreast-webhook, namespace: {{ quote .Release.Namespace }}}
spec:
  dnsNames: {{ (include "abreast.config" . | fromYaml).webhook.hosts | toJson }}
  secretName: abreast-webhook
  issuerRef: {name: abreast}
{{- end }}
---
# It fails closed, but only for pods that ask for Abreast and in namespaces with the label abreast.dev/queue.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: abreast
  annotations:
    admissions.enforcer/disabled: "true"  # AKS would rewrite the selectors, and the next upgrade would conflict
  {{- if eq .Values.webhook.certificates "cert-manager" }}
    cert-manager.io/inject-ca-from: "{{ .Release.Namespace }}/abreast-webhook"
  {{- end }}
webhooks:
  {{- range $path, $label := dict "gate" "DoesNotExist" "queue" "Exists" }}
  - name: {{ $path }}.abreast.dev
    namespaceSelector:
      {{- include "abreast.namespaces" (list $ $label) | nindent 6 }}
    {{- if eq $path "gate" }}
    matchConditions:
      - name: asks-for-abreast
        expression: >-
          {{- include "abreast.isOurs" $ | nindent 10 }}
    {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    {{- include "abreast.call" (list $ $path) | nindent 4 }}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
  {{- end }}
  # A new workload with the queue label is suspended, or passes the label on to its pods. Kubernetes copies a template's
  # labels to a Job that has none, and such a Job does not need this webhook.
  - name: workload.abreast.dev
    namespaceSelector:
      {{- include "abreast.namespaces" (list .) | nindent 6 }}
    matchConditions:
      - name: has-the-queue-label
        expression: >-
          {{ (include "abreast.marks" . | fromJson).workloadKeys | toJson }}.exists(key,
          key in object.metadata.?labels.orValue({}) || key in object.metadata.?annotations.orValue({})) &&
          (request.kind.kind != "Job" || request.kind.group != "batch" ||
          !("abreast.dev/queue" in object.spec.template.?metadata.?labels.orValue({})))
    {{- include "abreast.workloadRules" (list . "[CREATE]") | indent 4 }}
    {{- include "abreast.call" (list . "workload") | nindent 4 }}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
  # In a namespace with the queue label, so is any other, when it is created or first resumed.
  - name: workload-queue.abreast.dev
    namespaceSelector:
      {{- include "abreast.namespaces" (list . "Exists") | nindent 6 }}
    {{- include "abreast.workloadRules" (list . "[CREATE]") | indent 4 }}
    {{- include "abreast.call" (list . "queue-workload") | nindent 4 }}
    failurePolicy: Fail
  - name: resume.abreast.dev
    namespaceSelector:
      {{- include "abreast.namespaces" (list . "Exists") | nindent 6 }}
    matchConditions:
      {{- include "abreast.usersEdit" . | nindent 6 }}
      - name: not-queued-yet
        expression: '!("abreast.dev/queue" in object.metadata.?labels.orValue({}))'
    {{- include "abreast.workloadRules" (list . "[UPDATE]") | indent 4 }}
    {{- include "abreast.call" (list . "resume") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 5
  # This one warns of keys that Abreast would ignore, refuses a wrong abreast.dev/spec, records the user, and keeps a
  # manifest that is applied again from suspending or resuming a queued workload. It sees each new custom resource,
  # whose pod templates could be anywhere.
  {{- $marks := include "abreast.marks" . | fromJson }}
  - name: warn.abreast.dev
    namespaceSelector:
      {{- include "abreast.namespaces" (list .) | nindent 6 }}
    matchConditions:
      {{- include "abreast.usersEdit" . | nindent 6 }}
      - name: names-abreast
        expression: >-
          oldObject == null && request.kind.group.contains(".") ||
          [object.?spec, object.?spec.?jobTemplate.?spec].exists(spec,
          spec.?template.?spec.?schedulerName.orValue("") in {{ toJson $marks.names }}) ||
          [object.?metadata, object.?spec.?jobTemplate.?metadata, object.?spec.?template.?metadata, object.?spec.?jobTemplate.?spec.?template.?metadata,
          oldObject == null ? object.?metadata : oldObject.?metadata].exists(meta,
          [meta.?labels, meta.?annotations].exists(part, part.orValue({}).exists(key,
          key in {{ concat $marks.workloadKeys $marks.labels $marks.annotations | uniq | toJson }} ||
          key.matches("(?i)^([a-z0-9-]+[.])*abr[ea]{1,2}s?t([.][a-z]+)?/"))))
    {{- include "abreast.workloadRules" (list . "[CREATE, UPDATE]") | indent 4 }}
    {{- include "abreast.call" (list . "warn") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 5
  # A ReplicaSet is not handed over, but one that no Deployment has made needs a user too.
  - name: user.abreast.dev
    namespaceSelector:
      {{- include "abreast.namespaces" (list .) | nindent 6 }}
    matchConditions:
      - name: not-kubernetes
        expression: '!request.userInfo.username.startsWith("system:serviceaccount:kube-system:")'
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [replicasets], operations: [CREATE]}
    {{- include "abreast.call" (list . "user") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 5
  {{- if dig "health" "requeueOnDrain" true .Values.config }}
  # Before a member is evicted from a cordoned node, its Job is kept from counting that as a failure. None is refused.
  - name: evict.abreast.dev
    namespaceSelector:
      {{- include "abreast.namespaces" (list .) | nindent 6 }}
    matchConditions:
      - name: a-real-eviction-by-another
        expression: >-
          request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:abreast" &&
          !request.dryRun && !object.?deleteOptions.?dryRun.hasValue()
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
    {{- include "abreast.call" (list . "evict") | replace "None" "NoneOnDryRun" | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 5
  {{- end }}
{{- end }}
