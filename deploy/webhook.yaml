# Generated from chart/ by `make generate`.
# The operator fills this Secret with a certificate, and the caBundles below with its authority.
apiVersion: v1
kind: Secret
metadata: {name: abreast-webhook, namespace: "abreast-system"}
---
# It fails closed, but only for pods that ask for Abreast and in namespaces with the label abreast.dev/queue.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: abreast
  annotations:
    admissions.enforcer/disabled: "true"  # AKS would rewrite the selectors, and the next upgrade would conflict
webhooks:
  - name: gate.abreast.dev
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "abreast-system"]}
        - {key: abreast.dev/queue, operator: DoesNotExist}
    matchConditions:
      - name: asks-for-abreast
        expression: >-
          has(object.metadata.labels) && ["abreast.dev/pod-group","abreast.dev/queue","abreast.dev/qos"].exists(key, key in object.metadata.labels) ||
          object.spec.schedulerName in ["abreast"]
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    clientConfig:
      service: {namespace: "abreast-system", name: abreast, path: /gate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
  - name: queue.abreast.dev
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "abreast-system"]}
        - {key: abreast.dev/queue, operator: Exists}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    clientConfig:
      service: {namespace: "abreast-system", name: abreast, path: /queue}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
  # This one only warns, at kubectl apply, of labels and annotations that Abreast would ignore.
  - name: warn.abreast.dev
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "abreast-system"]}
    matchConditions:
      - name: names-abreast
        expression: >-
          [object.?metadata, object.?spec.?template.?metadata, object.?spec.?jobTemplate.?spec.?template.?metadata].exists(meta,
          [meta.?labels, meta.?annotations].exists(part, part.orValue({}).exists(key,
          key.matches("(?i)^([a-z0-9-]+[.])*abr[ea]{1,2}s?t([.][a-z]+)?/"))))
    rules:
      - {"apiGroups":["apps"],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["deployments"]}
      - {"apiGroups":["apps"],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["statefulsets"]}
      - {"apiGroups":["batch"],"apiVersions":["v1"],"operations":["CREATE"],"resources":["cronjobs"]}
      - {"apiGroups":["batch"],"apiVersions":["v1"],"operations":["CREATE"],"resources":["jobs"]}
    clientConfig:
      service: {namespace: "abreast-system", name: abreast, path: /warn}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
