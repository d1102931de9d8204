apiVersion: apps/v1
kind: Deployment
metadata:
  name: abreast
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: abreast}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: abreast}
  template:
    metadata:
      labels: {app.kubernetes.io/name: abreast}
      annotations: {abreast.dev/config-checksum: {{ include "abreast.config" . | sha256sum | trunc 16 | quote }}}
    spec:
      serviceAccountName: abreast
      {{- include "abreast.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: abreast}
      containers:
        - name: abreast
          {{- include "abreast.container" . | nindent 10 }}
          resources: {{ toJson .Values.resources }}
          args: [run, --config=/etc/abreast/config.yaml, --http-port=8080]
          {{- with .Values.env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300  # ten minutes, for a slow node or a large cluster
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              sleep: {seconds: 10}  # until the Service sends it no more reviews
          volumeMounts:
            - {name: config, mountPath: /etc/abreast, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: abreast-config}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: abreast
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: abreast}
spec:
  selector: {app.kubernetes.io/name: abreast}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: http, port: 8080, targetPort: http}
{{- if .Values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: abreast, namespace: {{ quote .Release.Namespace }}}
spec:
  maxUnavailable: {{ toJson .Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: abreast}
{{- end }}
