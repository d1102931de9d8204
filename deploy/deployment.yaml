apiVersion: apps/v1
kind: Deployment
metadata: {name: abreast, namespace: abreast-system}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: abreast}
  template:
    metadata:
      labels: {app.kubernetes.io/name: abreast}
    spec:
      serviceAccountName: abreast
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: abreast
          image: abreast
          args: [run, --config=/etc/abreast/config.yaml, --http-port=8080]
          ports:
            - {name: webhook, containerPort: 10250}
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 200m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/abreast, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: abreast-config}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
