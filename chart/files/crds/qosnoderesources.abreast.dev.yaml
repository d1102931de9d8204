# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: qosnoderesources.abreast.dev
spec:
  group: abreast.dev
  scope: Cluster
  names:
    kind: QoSNodeResource
    singular: qosnoderesource
    plural: qosnoderesources
    shortNames:
    - qnr
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Source
      type: string
      jsonPath: .spec.source
    - name: CPU
      type: string
      jsonPath: .status.allocatable.cpu
    - name: CPU-Free
      type: string
      jsonPath: .status.available.cpu
    - name: Memory
      type: string
      jsonPath: .status.allocatable.memory
    - name: Memory-Free
      type: string
      jsonPath: .status.available.memory
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Freshness
      type: string
      jsonPath: .status.conditions[?(@.type=="Fresh")].reason
    - name: CPU-Used
      type: string
      jsonPath: .status.requested.cpu
    - name: Memory-Used
      type: string
      jsonPath: .status.requested.memory
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A QoSNodeResource offers the idle capacity of the node with the same name to reclaimed pods.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              reclaimed:
                properties:
                  cpu:
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                    description: Cores, such as 12 or 500m.
                  memory:
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                    description: Bytes, such as 48Gi.
                type: object
                default: {}
                description: 'The idle capacity on offer to pods with the label abreast.dev/qos: reclaimed. Under
                  the source Metrics it is the upper limit, and what is left out has none.'
              source:
                default: Static
                description: 'Static: the offer is what this spec says. Metrics: it is derived from metrics.k8s.io.'
                enum:
                - Static
                - Metrics
                type: string
              reportedAt:
                format: date-time
                type: string
                description: An agent's heartbeat.
              ttlSeconds:
                maximum: 2147483647
                minimum: 1
                type: integer
                description: How long a heartbeat counts. After that nothing is on offer.
              taints:
                description: Taints that apply to reclaimed pods only.
                items:
                  properties:
                    key:
                      description: What a toleration names.
                      minLength: 1
                      type: string
                    value:
                      default: ''
                      description: What it may compare.
                      type: string
                    effect:
                      description: NoExecute keeps new pods off as NoSchedule does, and evicts none.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                  required:
                  - key
                  - effect
                  type: object
                type: array
              numa:
                description: The node's NUMA zones, from an agent.
                items:
                  properties:
                    id:
                      description: Its number. The kubelet fills the lowest first.
                      minimum: 0
                      type: integer
                    free:
                      additionalProperties:
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                        x-kubernetes-int-or-string: true
                      description: What it has left for Guaranteed pods. A resource that no zone lists is not bound
                        to a zone.
                      type: object
                  required:
                  - id
                  - free
                  type: object
                maxItems: 64
                type: array
            type: object
            description: The offer.
          status:
            properties:
              allocatable:
                properties:
                  cpu:
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                    description: Cores, such as 12 or 500m.
                  memory:
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                    description: Bytes, such as 48Gi.
                type: object
                description: The offer that is in force.
              requested:
                properties:
                  cpu:
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                    description: Cores, such as 12 or 500m.
                  memory:
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                    description: Bytes, such as 48Gi.
                type: object
                description: What reclaimed pods and reservations on the node ask for.
              available:
                properties:
                  cpu:
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                    description: Cores, such as 12 or 500m.
                  memory:
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                    description: Bytes, such as 48Gi.
                type: object
                description: What is left.
              conditions:
                description: 'Ready: kube-scheduler can bind against the offer. Fresh: its source is up to date.
                  Overdrawn: more runs than is on offer.'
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
            description: How much of it is in use. Only the operator writes it.
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
