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
  # A new workload with the queue label is suspended, or passes the label on to its pods. Kubernetes copies a template's
  # labels to a Job that has none, and such a Job does not need this webhook.
  - name: workload.abreast.dev
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "abreast-system"]}
    matchConditions:
      - name: has-the-queue-label
        expression: >-
          ["abreast.dev/queue"].exists(key,
          key in object.metadata.?labels.orValue({}) || key in object.metadata.?annotations.orValue({})) &&
          (request.kind.kind != "Job" || request.kind.group != "batch" ||
          !("abreast.dev/queue" in object.spec.template.?metadata.?labels.orValue({})))    
    rules:
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["pytorchjobs"], operations: [CREATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["tfjobs"], operations: [CREATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["xgboostjobs"], operations: [CREATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["paddlejobs"], operations: [CREATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["jaxjobs"], operations: [CREATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v2beta1"], resources: ["mpijobs"], operations: [CREATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["mpijobs"], operations: [CREATE]}
      - {apiGroups: ["ray.io"], apiVersions: ["v1"], resources: ["rayjobs"], operations: [CREATE]}
      - {apiGroups: ["ray.io"], apiVersions: ["v1"], resources: ["rayclusters"], operations: [CREATE]}
      - {apiGroups: ["trainer.kubeflow.org"], apiVersions: ["v1alpha1"], resources: ["trainjobs"], operations: [CREATE]}
      - {apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["v1beta2"], resources: ["sparkapplications"], operations: [CREATE]}
      - {apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["v1"], resources: ["leaderworkersets"], operations: [CREATE]}
      - {apiGroups: ["jobset.x-k8s.io"], apiVersions: ["v1alpha2"], resources: ["jobsets"], operations: [CREATE]}
      - {apiGroups: ["apps"], apiVersions: ["v1"], resources: ["deployments"], operations: [CREATE]}
      - {apiGroups: ["apps"], apiVersions: ["v1"], resources: ["statefulsets"], operations: [CREATE]}
      - {apiGroups: ["batch"], apiVersions: ["v1"], resources: ["cronjobs"], operations: [CREATE]}
      - {apiGroups: ["batch"], apiVersions: ["v1"], resources: ["jobs"], operations: [CREATE]}
    clientConfig:
      service: {namespace: "abreast-system", name: abreast, path: /workload}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
  # In a namespace with the queue label, so is any other, when it is created or first resumed.
  - name: workload-queue.abreast.dev
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "abreast-system"]}
        - {key: abreast.dev/queue, operator: Exists}    
    rules:
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["pytorchjobs"], operations: [CREATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["tfjobs"], operations: [CREATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["xgboostjobs"], operations: [CREATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["paddlejobs"], operations: [CREATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["jaxjobs"], operations: [CREATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v2beta1"], resources: ["mpijobs"], operations: [CREATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["mpijobs"], operations: [CREATE]}
      - {apiGroups: ["ray.io"], apiVersions: ["v1"], resources: ["rayjobs"], operations: [CREATE]}
      - {apiGroups: ["ray.io"], apiVersions: ["v1"], resources: ["rayclusters"], operations: [CREATE]}
      - {apiGroups: ["trainer.kubeflow.org"], apiVersions: ["v1alpha1"], resources: ["trainjobs"], operations: [CREATE]}
      - {apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["v1beta2"], resources: ["sparkapplications"], operations: [CREATE]}
      - {apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["v1"], resources: ["leaderworkersets"], operations: [CREATE]}
      - {apiGroups: ["jobset.x-k8s.io"], apiVersions: ["v1alpha2"], resources: ["jobsets"], operations: [CREATE]}
      - {apiGroups: ["apps"], apiVersions: ["v1"], resources: ["deployments"], operations: [CREATE]}
      - {apiGroups: ["apps"], apiVersions: ["v1"], resources: ["statefulsets"], operations: [CREATE]}
      - {apiGroups: ["batch"], apiVersions: ["v1"], resources: ["cronjobs"], operations: [CREATE]}
      - {apiGroups: ["batch"], apiVersions: ["v1"], resources: ["jobs"], operations: [CREATE]}
    clientConfig:
      service: {namespace: "abreast-system", name: abreast, path: /queue-workload}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
  - name: resume.abreast.dev
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "abreast-system"]}
        - {key: abreast.dev/queue, operator: Exists}
    matchConditions:
      - name: a-users-edit
        expression: >-
          request.userInfo.username != "system:serviceaccount:abreast-system:abreast" &&
          !has(object.metadata.deletionTimestamp)
      - name: not-queued-yet
        expression: '!("abreast.dev/queue" in object.metadata.?labels.orValue({}))'    
    rules:
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["pytorchjobs"], operations: [UPDATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["tfjobs"], operations: [UPDATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["xgboostjobs"], operations: [UPDATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["paddlejobs"], operations: [UPDATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["jaxjobs"], operations: [UPDATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v2beta1"], resources: ["mpijobs"], operations: [UPDATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["mpijobs"], operations: [UPDATE]}
      - {apiGroups: ["ray.io"], apiVersions: ["v1"], resources: ["rayjobs"], operations: [UPDATE]}
      - {apiGroups: ["ray.io"], apiVersions: ["v1"], resources: ["rayclusters"], operations: [UPDATE]}
      - {apiGroups: ["trainer.kubeflow.org"], apiVersions: ["v1alpha1"], resources: ["trainjobs"], operations: [UPDATE]}
      - {apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["v1beta2"], resources: ["sparkapplications"], operations: [UPDATE]}
      - {apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["v1"], resources: ["leaderworkersets"], operations: [UPDATE]}
      - {apiGroups: ["jobset.x-k8s.io"], apiVersions: ["v1alpha2"], resources: ["jobsets"], operations: [UPDATE]}
      - {apiGroups: ["apps"], apiVersions: ["v1"], resources: ["deployments"], operations: [UPDATE]}
      - {apiGroups: ["apps"], apiVersions: ["v1"], resources: ["statefulsets"], operations: [UPDATE]}
      - {apiGroups: ["batch"], apiVersions: ["v1"], resources: ["cronjobs"], operations: [UPDATE]}
      - {apiGroups: ["batch"], apiVersions: ["v1"], resources: ["jobs"], operations: [UPDATE]}
    clientConfig:
      service: {namespace: "abreast-system", name: abreast, path: /resume}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
  # This one warns of keys that Abreast would ignore, refuses a wrong abreast.dev/spec, records the user, and keeps a
  # manifest that is applied again from suspending or resuming a queued workload. It sees each new custom resource,
  # whose pod templates could be anywhere.
  - name: warn.abreast.dev
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "abreast-system"]}
    matchConditions:
      - name: a-users-edit
        expression: >-
          request.userInfo.username != "system:serviceaccount:abreast-system:abreast" &&
          !has(object.metadata.deletionTimestamp)
      - name: names-abreast
        expression: >-
          oldObject == null && request.kind.group.contains(".") ||
          [object.?spec, object.?spec.?jobTemplate.?spec].exists(spec,
          spec.?template.?spec.?schedulerName.orValue("") in ["abreast"]) ||
          [object.?metadata, object.?spec.?jobTemplate.?metadata, object.?spec.?template.?metadata, object.?spec.?jobTemplate.?spec.?template.?metadata,
          oldObject == null ? object.?metadata : oldObject.?metadata].exists(meta,
          [meta.?labels, meta.?annotations].exists(part, part.orValue({}).exists(key,
          key in ["abreast.dev/queue","abreast.dev/pod-group","abreast.dev/qos"] ||
          key.matches("(?i)^([a-z0-9-]+[.])*abr[ea]{1,2}s?t([.][a-z]+)?/"))))    
    rules:
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["pytorchjobs"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["tfjobs"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["xgboostjobs"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["paddlejobs"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["jaxjobs"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v2beta1"], resources: ["mpijobs"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["v1"], resources: ["mpijobs"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["ray.io"], apiVersions: ["v1"], resources: ["rayjobs"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["ray.io"], apiVersions: ["v1"], resources: ["rayclusters"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["trainer.kubeflow.org"], apiVersions: ["v1alpha1"], resources: ["trainjobs"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["v1beta2"], resources: ["sparkapplications"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["v1"], resources: ["leaderworkersets"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["jobset.x-k8s.io"], apiVersions: ["v1alpha2"], resources: ["jobsets"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["apps"], apiVersions: ["v1"], resources: ["deployments"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["apps"], apiVersions: ["v1"], resources: ["statefulsets"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["batch"], apiVersions: ["v1"], resources: ["cronjobs"], operations: [CREATE, UPDATE]}
      - {apiGroups: ["batch"], apiVersions: ["v1"], resources: ["jobs"], operations: [CREATE, UPDATE]}
    clientConfig:
      service: {namespace: "abreast-system", name: abreast, path: /warn}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
  # A ReplicaSet is not handed over, but one that no Deployment has made needs a user too.
  - name: user.abreast.dev
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "abreast-system"]}
    matchConditions:
      - name: not-kubernetes
        expression: '!request.userInfo.username.startsWith("system:serviceaccount:kube-system:")'
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [replicasets], operations: [CREATE]}
    clientConfig:
      service: {namespace: "abreast-system", name: abreast, path: /user}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
  # Before a member is evicted from a cordoned node, its Job is kept from counting that as a failure. None is refused.
  - name: evict.abreast.dev
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "abreast-system"]}
    matchConditions:
      - name: a-real-eviction-by-another
        expression: >-
          request.userInfo.username != "system:serviceaccount:abreast-system:abreast" &&
          !request.dryRun && !object.?deleteOptions.?dryRun.hasValue()
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
    clientConfig:
      service: {namespace: "abreast-system", name: abreast, path: /evict}
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 5
