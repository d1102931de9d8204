# Generated from chart/ by `make generate`.
apiVersion: v1
kind: ServiceAccount
metadata: {name: abreast, namespace: "abreast-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: abreast}
rules:
  # Count every pod; hold, release, repair and evict members.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # Notice that kube-scheduler has restarted, and so forgotten the holds.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["kube-scheduler"], verbs: [get]}
  # Direct binding.
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [patch]}
  # Plan, taint reserved nodes, label quarantined ones, mirror reclaimed capacity, and keep autoscalers from held nodes.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [list]}
  - {apiGroups: [abreast.dev], resources: [qosnoderesources], verbs: [create, delete]}
  # Check what kube-scheduler checks: namespace selectors, volumes and devices.
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules], verbs: [list, watch]}
  # Hold devices, by allocating the members' claims.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status, resourceclaims/binding], verbs: [patch]}
  # Say why a gang waits, and why a member does not start.
  - {apiGroups: [""], resources: [events], verbs: [get, list, create, patch]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}
  # Know what a template's pods will ask for.
  - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  # Make a gang from a workload, resume it when there is room, and suspend it to stop it.
  - {"apiGroups":["kubeflow.org"],"resources":["pytorchjobs"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeflow.org"],"resources":["tfjobs"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeflow.org"],"resources":["xgboostjobs"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeflow.org"],"resources":["paddlejobs"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeflow.org"],"resources":["jaxjobs"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeflow.org"],"resources":["mpijobs"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["ray.io"],"resources":["rayjobs"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["ray.io"],"resources":["rayclusters"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["trainer.kubeflow.org"],"resources":["trainjobs"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["sparkoperator.k8s.io"],"resources":["sparkapplications"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["leaderworkerset.x-k8s.io"],"resources":["leaderworkersets"],"verbs":["list","watch"]}
  - {"apiGroups":["jobset.x-k8s.io"],"resources":["jobsets"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["apps"],"resources":["replicasets"],"verbs":["list","watch"]}
  - {"apiGroups":["apps"],"resources":["statefulsets"],"verbs":["list","watch"]}
  - {"apiGroups":["batch"],"resources":["jobs"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["batch"],"resources":["jobs/status"],"verbs":["patch"]}
  - {"apiGroups":["trainer.kubeflow.org"],"resources":["trainingruntimes"],"verbs":["list"]}
  - {"apiGroups":["trainer.kubeflow.org"],"resources":["clustertrainingruntimes"],"verbs":["list"]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [abreast.dev], resources: [podgroups], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [abreast.dev], resources: [qosnoderesources, queues, flavors, nodereservations], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [abreast.dev], resources: [podgroups/status, qosnoderesources/status, queues/status, flavors/status, nodereservations/status], verbs: [patch]}
  # Answer the kubectl plugin.
  - {apiGroups: [abreast.dev], resources: [questions], verbs: [get, list, watch, delete]}
  - {apiGroups: [abreast.dev], resources: [questions/status], verbs: [patch]}
  # Tell the API server to trust the webhook's certificate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [abreast]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: abreast}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: abreast}
subjects: [{kind: ServiceAccount, name: abreast, namespace: "abreast-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: abreast, namespace: "abreast-system"}
rules:
  # The canary and the placeholders. Abreast can create pods nowhere else.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  # Remind kube-scheduler of a device that both have allocated at once.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete]}
  # Remember how long each user's gangs ran, and each day's usage.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, watch, create, delete]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [abreast-webhook], verbs: [get, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [abreast], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: abreast, namespace: "abreast-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: abreast}
subjects: [{kind: ServiceAccount, name: abreast, namespace: "abreast-system"}]
