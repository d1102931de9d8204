# Generated from chart/ by `make generate`.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: abreast, namespace: "abreast-system"}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: abreast}
---
apiVersion: v1
kind: Service
metadata:
  name: abreast
  namespace: "abreast-system"
  labels: {app.kubernetes.io/name: abreast}
spec:
  selector: {app.kubernetes.io/name: abreast}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: abreast
  namespace: "abreast-system"
  labels: {app.kubernetes.io/name: abreast}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: abreast}
  template:
    metadata:
      labels: {app.kubernetes.io/name: abreast}
      annotations: {abreast.dev/config-checksum: "d0492bab94131eed"}
    spec:
      serviceAccountName: abreast
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      priorityClassName: "system-cluster-critical"
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: abreast}
      containers:
        - name: abreast
          image: "abreast:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {"requests":{"cpu":"200m","memory":"256Mi"}}
          args: [run, --config=/etc/abreast/config.yaml, --http-port=8080]
          ports:
            - {name: webhook, containerPort: 10250}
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
