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
  # This one only warns, at kubectl apply, of labels and annotations that Abreast would ignore.
  {{- $workloads := .Files.Get "files/workloads.yaml" | fromYaml }}
  - name: warn.abreast.dev
    namespaceSelector:
      {{- include "abreast.namespaces" (list .) | nindent 6 }}
    matchConditions:
      - name: names-abreast
        expression: >-
          [{{ join ", " $workloads.warnedMetadata }}].exists(meta,
          [meta.?labels, meta.?annotations].exists(part, part.orValue({}).exists(key,
          key.matches("(?i)^([a-z0-9-]+[.])*abr[ea]{1,2}s?t([.][a-z]+)?/"))))
    rules:
      {{- range $workloads.warnedOf }}
      - {{ toJson . }}
      {{- end }}
    {{- include "abreast.call" (list . "warn") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 2
{{- end }}
