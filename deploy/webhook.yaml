# The operator fills this Secret with a certificate, and the caBundles below with its authority.
apiVersion: v1
kind: Secret
metadata: {name: abreast-webhook, namespace: abreast-system}
---
apiVersion: v1
kind: Service
metadata: {name: abreast, namespace: abreast-system}
spec:
  selector: {app.kubernetes.io/name: abreast}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: http, port: 8080, targetPort: http}
---
# It fails closed, but only for pods with one of our labels. A selector has no "or", hence two entries.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: abreast}
webhooks:
  - name: members.abreast.dev
    objectSelector:
      matchExpressions:
        - {key: abreast.dev/pod-group, operator: Exists}
    namespaceSelector: &namespaces
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, abreast-system]}
    rules: &rules
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    clientConfig: &client
      service: {namespace: abreast-system, name: abreast, path: /gate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
  - name: reclaimed.abreast.dev
    objectSelector:
      matchExpressions:
        - {key: abreast.dev/pod-group, operator: DoesNotExist}
        - {key: abreast.dev/qos, operator: Exists}
    namespaceSelector: *namespaces
    rules: *rules
    clientConfig: *client
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
