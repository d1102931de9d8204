# Whoever may view or edit a namespace may do so with its gangs. Their status is the operator's alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: abreast-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {apiGroups: [abreast.dev], resources: [podgroups, queues, flavors, nodereservations, qosnoderesources], verbs: [get, list, watch]}
  # A Question changes nothing. Without `list`, only its asker knows its name.
  - {apiGroups: [abreast.dev], resources: [questions], verbs: [create, get, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: abreast-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - {apiGroups: [abreast.dev], resources: [podgroups], verbs: [create, update, patch, delete, deletecollection]}
{{- if .Values.tenantPolicy }}
{{- $marks := include "abreast.marks" . | fromJson }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: abreast-members}
spec:
  matchConstraints:
    namespaceSelector:
      {{- include "abreast.namespaces" (list .) | nindent 6 }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: not-the-operator
      expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:abreast"
  variables:
    - name: gated
      expression: >-
        [oldObject, object].map(pod, has(pod.spec.schedulingGates) &&
        pod.spec.schedulingGates.exists(gate, gate.name == "abreast.dev/gang"))
    - name: moved
      expression: >-
        {{ toJson $marks.labels }}.exists(key, object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]) ||
        {{ toJson (concat $marks.annotations (list "abreast.dev/reserved-node" "abreast.dev/granted")) }}.exists(key,
        object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
    # Only cluster administrators may write a gang's status in every namespace.
    - name: trusted
      expression: authorizer.group("abreast.dev").resource("podgroups").subresource("status").check("patch").allowed()
  validations:
    - expression: "!variables.gated[0] || variables.gated[1] || variables.trusted"
      message: only Abreast and cluster administrators may remove the scheduling gate abreast.dev/gang
      reason: Forbidden
    - expression: "!variables.moved || variables.trusted"
      message: a pod's gang and queue are set when it is created; only cluster administrators may change them
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: abreast-members}
spec: {policyName: abreast-members, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: abreast-queued}
spec:
  matchConstraints:
    namespaceSelector:
      {{- include "abreast.namespaces" (list . "Exists") | nindent 6 }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    - expression: >-
        !has(object.spec.nodeName) && (object.spec.schedulerName == "abreast" ||
        has(object.spec.schedulingGates) && object.spec.schedulingGates.exists(gate, gate.name == "abreast.dev/gang"))
      message: every pod in this namespace goes through a queue, so it needs the gate abreast.dev/gang and no spec.nodeName
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: abreast-queued}
spec: {policyName: abreast-queued, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: abreast-new-pods}
spec:
  matchConstraints:
    namespaceSelector:
      {{- include "abreast.namespaces" (list .) | nindent 6 }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    - expression: object.spec.?priorityClassName.orValue("") != "abreast-canary"
      message: the PriorityClass abreast-canary is for Abreast's own pods
      reason: Forbidden
    - expression: >-
        !object.metadata.?annotations[?"abreast.dev/granted"].hasValue() || !has(object.spec.nodeName) &&
        (object.spec.schedulerName == "abreast" || object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == "abreast.dev/gang"))
      message: the annotation abreast.dev/granted is set by Abreast when it releases a pod; remove it
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: abreast-new-pods}
spec: {policyName: abreast-new-pods, validationActions: [Deny]}
---
# The webhook sets a workload's user. This keeps it true when the webhook is away, or does not see the kind.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: abreast-user}
spec:
  matchConstraints:
    namespaceSelector:
      {{- include "abreast.namespaces" (list .) | nindent 6 }}
    {{- include "abreast.workloadRules" (list . "[CREATE, UPDATE]") | replace "rules:" "resourceRules:" | indent 4 }}
      - {apiGroups: [apps], apiVersions: [v1], resources: [replicasets], operations: [CREATE, UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-trusted
      expression: >-
        !request.userInfo.username.startsWith("system:serviceaccount:kube-system:") &&
        !(request.userInfo.username in {{ concat (list "system:kube-controller-manager" (printf "system:serviceaccount:%s:abreast" .Release.Namespace)) (.Values.config.trustedSubmitters | default list) | toJson }})
  variables:
    - name: users
      expression: >-
        [oldObject == null ? dyn({}) : dyn(oldObject), dyn(object)].map(each,
        [each.?metadata.?annotations[?"abreast.dev/user"].orValue(""),
        each.?spec.?jobTemplate.?metadata.?annotations[?"abreast.dev/user"].orValue("")])
  validations:
    - expression: >-
        [0, 1].all(at, variables.users[1][at] == variables.users[0][at] ||
        variables.users[1][at] == (variables.users[0][0] == "" ? request.userInfo.username : variables.users[0][0])) ||
        authorizer.group("abreast.dev").resource("podgroups").subresource("status").check("patch").allowed()
      message: the annotation abreast.dev/user names whoever created this, and can't name another user or be changed (see trustedSubmitters)
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: abreast-user}
spec: {policyName: abreast-user, validationActions: [Deny]}
---
# Whoever may only view a namespace must not be able to keep it from being deleted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: abreast-questions}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [abreast.dev], apiVersions: ["*"], resources: [questions], operations: [CREATE]}
  validations:
    - expression: "!has(object.metadata.finalizers) && !has(object.metadata.ownerReferences)"
      message: a Question can have no finalizers and no owners
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: abreast-questions}
spec: {policyName: abreast-questions, validationActions: [Deny]}
{{- end }}
