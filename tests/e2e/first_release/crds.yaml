# The CRDs of the first release, without their descriptions. Never change this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podgroups.abreast.dev}
spec:
  group: abreast.dev
  scope: Namespaced
  names:
    kind: PodGroup
    singular: podgroup
    plural: podgroups
    shortNames: [gang, gangs]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Queue, type: string, jsonPath: .spec.queue, priority: 1}
    - {name: Place, type: integer, jsonPath: .status.placeInLine, priority: 1}
    - {name: Min, type: integer, jsonPath: .spec.minMember}
    - {name: Present, type: integer, jsonPath: .status.members.present, priority: 1}
    - {name: Bound, type: integer, jsonPath: .status.members.bound}
    - {name: Ready, type: integer, jsonPath: .status.members.ready, priority: 1}
    - {name: Succeeded, type: integer, jsonPath: .status.members.succeeded, priority: 1}
    - {name: Attempt, type: integer, jsonPath: .status.attempt.number, priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, jsonPath: .status.message}
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              minMember: {maximum: 20000, minimum: 1, type: integer}
              minRoleMember:
                additionalProperties: {maximum: 20000, minimum: 0, type: integer}
                maxProperties: 100
                type: object
              maxMember: {maximum: 20000, minimum: 1, type: integer}
              scheduleTimeoutSeconds: {default: 0, maximum: 2147483647, minimum: 0, type: integer}
              scheduleDeadline: {format: date-time, type: string}
              timeoutPolicy:
                default: Stop
                enum: [Stop, Retry]
                type: string
              bindTimeoutSeconds: {default: 120, maximum: 2147483647, minimum: 1, type: integer}
              memberLossPolicy:
                default: Replace
                enum: [Replace, Restart]
                type: string
              recoveryTimeoutSeconds: {default: 300, maximum: 2147483647, minimum: 1, type: integer}
              suspend: {default: false, type: boolean}
              queue: {default: default, maxLength: 253, minLength: 1, type: string}
              priorityClassName: {type: string}
              preemptible: {default: true, type: boolean}
              revocable: {default: false, type: boolean}
              minRuntimeSeconds: {default: 0, maximum: 2147483647, minimum: 0, type: integer}
              maxRuntimeSeconds: {default: 0, maximum: 2147483647, minimum: 0, type: integer}
              topology:
                properties:
                  required: {maxLength: 317, pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                    type: string}
                  preferred:
                    items: {maxLength: 317, pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                      type: string}
                    maxItems: 8
                    type: array
                  segment:
                    properties:
                      size: {maximum: 20000, minimum: 1, type: integer}
                      key: {maxLength: 317, pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                        type: string}
                    required: [size, key]
                    type: object
                type: object
              expected:
                items:
                  properties:
                    role: {pattern: '^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$', type: string}
                    count: {maximum: 20000, minimum: 0, type: integer}
                    requests:
                      additionalProperties: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                        x-kubernetes-int-or-string: true}
                      maxProperties: 32
                      type: object
                    nodeSelector:
                      additionalProperties: {type: string}
                      type: object
                    tolerations:
                      items:
                        properties:
                          key: {type: string}
                          operator:
                            default: Equal
                            enum: [Equal, Exists]
                            type: string
                          value: {type: string}
                          effect:
                            enum: ['', NoSchedule, PreferNoSchedule, NoExecute]
                            type: string
                          tolerationSeconds: {type: integer}
                        type: object
                      type: array
                  required: [count, requests]
                  type: object
                maxItems: 8
                type: array
              minResources:
                additionalProperties: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                  x-kubernetes-int-or-string: true}
                maxProperties: 32
                type: object
              profile: {maxLength: 63, type: string}
            required: [minMember]
            type: object
          status:
            properties:
              phase:
                enum: [Pending, Waiting, Running, TimedOut, Succeeded, Failed]
                type: string
              message: {type: string}
              observedGeneration: {type: integer}
              members:
                properties:
                  present: {type: integer}
                  gated: {type: integer}
                  bound: {type: integer}
                  ready: {type: integer}
                  succeeded: {type: integer}
                  failed: {type: integer}
                type: object
              conditions:
                items:
                  properties:
                    type: {type: string}
                    status:
                      enum: ['True', 'False', Unknown]
                      type: string
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {format: date-time, type: string}
                    observedGeneration: {type: integer}
                  required: [type, status, reason, lastTransitionTime]
                  type: object
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
              attempt:
                properties:
                  number: {type: integer}
                  startedAt: {format: date-time, type: string}
                  newestMemberAt: {format: date-time, type: string}
                  waitingSince: {format: date-time, type: string}
                  incompleteSince: {format: date-time, type: string}
                  strandedSince: {format: date-time, type: string}
                  ranAt: {format: date-time, type: string}
                  runningSince: {format: date-time, type: string}
                  idleSince: {format: date-time, type: string}
                  endedAt: {format: date-time, type: string}
                  reclaimed: {type: boolean}
                  setbacks: {type: integer}
                  repairs: {type: integer}
                  notBefore: {format: date-time, type: string}
                  cause:
                    properties:
                      reason: {type: string}
                      message: {type: string}
                    required: [reason, message]
                    type: object
                  avoidNodes:
                    items: {type: string}
                    type: array
                  avoidUntil: {format: date-time, type: string}
                  owners:
                    items:
                      properties:
                        apiVersion: {type: string}
                        kind: {type: string}
                        name: {type: string}
                        uid: {type: string}
                      required: [apiVersion, kind, name, uid]
                      type: object
                    type: array
                  tally:
                    properties:
                      succeeded: {type: integer}
                      succeededByRole:
                        additionalProperties: {type: integer}
                        type: object
                      failed: {type: integer}
                      counted: {type: string}
                    type: object
                required: [number, startedAt, newestMemberAt]
                type: object
              reservation:
                items:
                  properties:
                    role: {type: string}
                    requests:
                      additionalProperties: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                        x-kubernetes-int-or-string: true}
                      type: object
                    nodes: {pattern: '^[^,*]+(\*[0-9]{1,6})?(,[^,*]+(\*[0-9]{1,6})?)*$', type: string}
                  required: [requests, nodes]
                  type: object
                type: array
              stop:
                properties:
                  reason: {type: string}
                  message: {type: string}
                  final: {type: boolean}
                required: [reason, message]
                type: object
              preemption:
                properties:
                  victims:
                    items:
                      properties:
                        kind:
                          enum: [PodGroup, Pod]
                          type: string
                        namespace: {type: string}
                        name: {type: string}
                        uid: {type: string}
                        runningSince: {format: date-time, type: string}
                      required: [kind, namespace, name, uid]
                      type: object
                    type: array
                  acrossQueues: {type: boolean}
                required: [victims]
                type: object
              placeInLine: {type: integer}
            type: object
            x-kubernetes-map-type: atomic
        required: [spec]
        type: object
        x-kubernetes-validations:
        - {rule: size(self.metadata.name) <= 63, message: 'metadata.name must be at most 63 characters, to fit the label abreast.dev/pod-group'}
        - {rule: '!has(self.spec.maxMember) || self.spec.maxMember >= self.spec.minMember', message: spec.maxMember must be
            at least spec.minMember}
        - {rule: '!has(oldSelf.status) || !has(oldSelf.status.reservation) || self.status.message != oldSelf.status.message
            || (self.spec.queue == oldSelf.spec.queue && self.spec.preemptible == oldSelf.spec.preemptible && self.spec.revocable
            == oldSelf.spec.revocable && (oldSelf.spec.maxRuntimeSeconds == 0 || self.spec.maxRuntimeSeconds > 0 && self.spec.maxRuntimeSeconds
            <= oldSelf.spec.maxRuntimeSeconds))', message: 'while a gang has room, spec.queue, spec.preemptible and spec.revocable
            can''t change and spec.maxRuntimeSeconds can''t grow; suspend it first'}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: queues.abreast.dev}
spec:
  group: abreast.dev
  scope: Cluster
  names:
    kind: Queue
    singular: queue
    plural: queues
    shortNames: [gangqueue, gangqueues]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Parent, type: string, jsonPath: .spec.parent}
    - {name: State, type: string, jsonPath: .spec.state}
    - {name: Weight, type: integer, jsonPath: .spec.weight}
    - {name: Share, type: string, jsonPath: .status.share}
    - {name: Waiting, type: integer, jsonPath: .status.counts.waiting}
    - {name: Running, type: integer, jsonPath: .status.counts.running}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              parent: {type: string}
              weight: {default: 1, maximum: 1000000, minimum: 1, type: integer}
              guarantee:
                additionalProperties: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                  x-kubernetes-int-or-string: true}
                type: object
              deserved:
                additionalProperties: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                  x-kubernetes-int-or-string: true}
                type: object
              capability:
                additionalProperties: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                  x-kubernetes-int-or-string: true}
                type: object
              reclaimable: {default: true, type: boolean}
              priority: {default: 0, maximum: 2147483647, minimum: -2147483648, type: integer}
              ordering:
                default: Fair
                enum: [Fair, StrictFIFO]
                type: string
              state:
                default: Open
                enum: [Open, Closed]
                type: string
              namespaceSelector:
                properties:
                  matchLabels:
                    additionalProperties: {type: string}
                    type: object
                  matchExpressions:
                    items:
                      properties:
                        key: {type: string}
                        operator:
                          enum: [In, NotIn, Exists, DoesNotExist]
                          type: string
                        values:
                          items: {type: string}
                          type: array
                      required: [key, operator]
                      type: object
                    type: array
                type: object
              priorityClassNames:
                items: {type: string}
                type: array
              maxProtectionSeconds: {default: 3600, maximum: 2147483647, minimum: 0, type: integer}
              nodeSelector:
                additionalProperties: {type: string}
                type: object
            type: object
            default: {}
          status:
            properties:
              allocated:
                additionalProperties: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                  x-kubernetes-int-or-string: true}
                type: object
              deserved:
                additionalProperties: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                  x-kubernetes-int-or-string: true}
                type: object
              share: {type: string}
              counts:
                properties:
                  pending: {type: integer}
                  waiting: {type: integer}
                  running: {type: integer}
                  timedOut: {type: integer}
                  succeeded: {type: integer}
                  failed: {type: integer}
                type: object
              conditions:
                items:
                  properties:
                    type: {type: string}
                    status:
                      enum: ['True', 'False', Unknown]
                      type: string
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {format: date-time, type: string}
                    observedGeneration: {type: integer}
                  required: [type, status, reason, lastTransitionTime]
                  type: object
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
            type: object
            x-kubernetes-map-type: atomic
        type: object
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: qosnoderesources.abreast.dev}
spec:
  group: abreast.dev
  scope: Cluster
  names:
    kind: QoSNodeResource
    singular: qosnoderesource
    plural: qosnoderesources
    shortNames: [qnr]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Source, type: string, jsonPath: .spec.source}
    - {name: CPU, type: string, jsonPath: .status.allocatable.cpu}
    - {name: CPU-Free, type: string, jsonPath: .status.available.cpu}
    - {name: Memory, type: string, jsonPath: .status.allocatable.memory}
    - {name: Memory-Free, type: string, jsonPath: .status.available.memory}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Freshness, type: string, jsonPath: '.status.conditions[?(@.type=="Fresh")].reason'}
    - {name: CPU-Used, type: string, jsonPath: .status.requested.cpu}
    - {name: Memory-Used, type: string, jsonPath: .status.requested.memory}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              reclaimed:
                properties:
                  cpu: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                    x-kubernetes-int-or-string: true}
                  memory: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                    x-kubernetes-int-or-string: true}
                type: object
                default: {}
              source:
                default: Static
                enum: [Static, Metrics]
                type: string
              reportedAt: {format: date-time, type: string}
              ttlSeconds: {maximum: 2147483647, minimum: 1, type: integer}
              taints:
                items:
                  properties:
                    key: {minLength: 1, type: string}
                    value: {default: '', type: string}
                    effect:
                      enum: [NoSchedule, PreferNoSchedule, NoExecute]
                      type: string
                  required: [key, effect]
                  type: object
                type: array
              numa:
                items:
                  properties:
                    id: {minimum: 0, type: integer}
                    free:
                      additionalProperties: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                        x-kubernetes-int-or-string: true}
                      type: object
                  required: [id, free]
                  type: object
                maxItems: 64
                type: array
            type: object
          status:
            properties:
              allocatable:
                properties:
                  cpu: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                    x-kubernetes-int-or-string: true}
                  memory: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                    x-kubernetes-int-or-string: true}
                type: object
              requested:
                properties:
                  cpu: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                    x-kubernetes-int-or-string: true}
                  memory: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                    x-kubernetes-int-or-string: true}
                type: object
              available:
                properties:
                  cpu: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                    x-kubernetes-int-or-string: true}
                  memory: {minimum: 0, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$',
                    x-kubernetes-int-or-string: true}
                type: object
              conditions:
                items:
                  properties:
                    type: {type: string}
                    status:
                      enum: ['True', 'False', Unknown]
                      type: string
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {format: date-time, type: string}
                    observedGeneration: {type: integer}
                  required: [type, status, reason, lastTransitionTime]
                  type: object
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
            type: object
            x-kubernetes-map-type: atomic
        required: [spec]
        type: object
