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
                    default: '0'
                    description: Cores, such as 12 or 500m.
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                  memory:
                    default: '0'
                    description: Bytes, such as 48Gi.
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                type: object
                description: 'The idle capacity on offer to pods with the label abreast.dev/qos: reclaimed.'
              source:
                default: Static
                description: 'Where the offer comes from. Static: it is what this spec says.'
                type: string
                enum:
                - Static
            required:
            - reclaimed
            type: object
            description: The offer.
          status:
            properties:
              allocatable:
                properties:
                  cpu:
                    description: Cores, such as 12 or 500m.
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                  memory:
                    description: Bytes, such as 48Gi.
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                type: object
                description: The offer that is in force.
              requested:
                properties:
                  cpu:
                    description: Cores, such as 12 or 500m.
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                  memory:
                    description: Bytes, such as 48Gi.
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                type: object
                description: What reclaimed pods and reservations on the node ask for.
              available:
                properties:
                  cpu:
                    description: Cores, such as 12 or 500m.
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                  memory:
                    description: Bytes, such as 48Gi.
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                type: object
                description: What is left.
              conditions:
                description: 'Ready: the Node''s status shows the offer, so kube-scheduler can bind against it.'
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
        required:
        - spec
        type: object
