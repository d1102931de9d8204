# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.abreast.dev
spec:
  group: abreast.dev
  scope: Cluster
  names:
    kind: Queue
    singular: queue
    plural: queues
    shortNames:
    - gangqueue
    - gangqueues
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Parent
      type: string
      jsonPath: .spec.parent
    - name: State
      type: string
      jsonPath: .spec.state
    - name: Weight
      type: integer
      jsonPath: .spec.weight
    - name: Share
      type: string
      jsonPath: .status.share
    - name: Waiting
      type: integer
      jsonPath: .status.counts.waiting
    - name: Running
      type: integer
      jsonPath: .status.counts.running
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    schema:
      openAPIV3Schema:
        description: A Queue is a team's share of the cluster. The queue named default needs no object.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              parent:
                type: string
                description: The queue whose share this one divides with its siblings. Only a queue without children
                  takes gangs.
              weight:
                default: 1
                description: Its share among its siblings, of each resource for which it states no deserved amount.
                maximum: 1000000
                minimum: 1
                type: integer
              guarantee:
                additionalProperties:
                  minimum: 0
                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
                description: Never lent to other queues, even while idle.
                type: object
              deserved:
                additionalProperties:
                  minimum: 0
                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
                description: 'Lent while idle, and taken back on demand. Absent: the share by weight.'
                type: object
              capability:
                additionalProperties:
                  minimum: 0
                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
                description: The hard limit, with what it borrows.
                type: object
              flavors:
                description: 'The only Flavors that its gangs may use, best first, with its share of each. Absent:
                  any. The amounts above hold over all of them together.'
                items:
                  properties:
                    name:
                      description: The Flavor.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    guarantee:
                      additionalProperties:
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                        x-kubernetes-int-or-string: true
                      description: Never lent to other queues, even while idle.
                      type: object
                    deserved:
                      additionalProperties:
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                        x-kubernetes-int-or-string: true
                      description: 'Lent while idle, and taken back on demand. Absent: the share by weight.'
                      type: object
                    capability:
                      additionalProperties:
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                        x-kubernetes-int-or-string: true
                      description: The hard limit, with what it borrows.
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              reclaimable:
                default: true
                description: Whether other queues may take back what it has borrowed.
                type: boolean
              priority:
                default: 0
                description: A queue of higher priority is served before its siblings, whatever their shares.
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              ordering:
                default: Fair
                description: Fair lets a gang pass one that does not fit. Under StrictFIFO none passes a gang that
                  could fit.
                enum:
                - Fair
                - StrictFIFO
                type: string
              state:
                default: Open
                description: A closed queue starts no more gangs. Those that run go on.
                enum:
                - Open
                - Closed
                type: string
              namespaceSelector:
                properties:
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have these values.
                    type: object
                  matchExpressions:
                    description: Further requirements.
                    items:
                      properties:
                        key:
                          description: The label.
                          type: string
                        operator:
                          description: How it is compared.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                type: object
                description: 'The namespaces that may use it. Absent: all.'
              priorityClassNames:
                description: The classes that a PodGroup's priorityClassName may name.
                items:
                  type: string
                type: array
              maxProtectionSeconds:
                default: 3600
                description: The upper limit on a gang's minRuntimeSeconds.
                maximum: 2147483647
                minimum: 0
                type: integer
              nodeSelector:
                additionalProperties:
                  type: string
                description: Its gangs run only on nodes with these labels, and its guarantee and what it deserves
                  are of those nodes.
                type: object
            type: object
            default: {}
            description: The share and its rules.
          status:
            properties:
              allocated:
                additionalProperties:
                  minimum: 0
                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
                description: What its gangs, and its children's, use or have reserved.
                type: object
              deserved:
                additionalProperties:
                  minimum: 0
                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
                description: What it is entitled to now, given what all queues ask for.
                type: object
              flavors:
                items:
                  properties:
                    name:
                      description: The Flavor.
                      type: string
                    allocated:
                      additionalProperties:
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                        x-kubernetes-int-or-string: true
                      description: What its gangs use or have reserved there.
                      type: object
                    deserved:
                      additionalProperties:
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                        x-kubernetes-int-or-string: true
                      description: What it is entitled to there now.
                      type: object
                  required:
                  - name
                  type: object
                type: array
                description: The same for each flavor that it may use or does use.
              share:
                description: Allocated divided by deserved, on its fullest resource. Above 1 it is borrowing.
                type: string
              counts:
                properties:
                  pending:
                    description: Gangs with too few members.
                    type: integer
                  waiting:
                    description: Gangs that wait for room.
                    type: integer
                  running:
                    description: Gangs that run.
                    type: integer
                  timedOut:
                    description: Gangs that have timed out.
                    type: integer
                  succeeded:
                    description: Gangs whose last attempt succeeded.
                    type: integer
                  failed:
                    description: Gangs whose last attempt failed.
                    type: integer
                type: object
                description: Its gangs, and its children's, by phase.
              conditions:
                description: 'Ready: it starts gangs, and its guarantee can be kept. Valid: all in its spec has
                  the effect that it seems to.'
                items:
                  properties:
                    type:
                      description: The aspect that this condition reports.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, as one CamelCase word.
                      type: string
                    message:
                      description: Why, in a sentence.
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this condition is about.
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
            type: object
            description: What it uses. Only the operator writes it.
            x-kubernetes-map-type: atomic
        type: object
