# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: flavors.abreast.dev
spec:
  group: abreast.dev
  scope: Cluster
  names:
    kind: Flavor
    singular: flavor
    plural: flavors
    shortNames:
    - gangflavor
    - gangflavors
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Nodes
      type: integer
      jsonPath: .status.nodes
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Valid")].message
    schema:
      openAPIV3Schema:
        description: A Flavor is a kind of node, such as those with one model of GPU. Queues share out each flavor
          by itself.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              nodeSelector:
                additionalProperties:
                  type: string
                description: The labels of its nodes. A node that two flavors select belongs to the first by name.
                type: object
              tolerations:
                description: Given to the members that are placed there.
                items:
                  properties:
                    key:
                      type: string
                      description: 'The taint''s key. Absent: any.'
                    operator:
                      default: Equal
                      description: Whether the taint's value must be equal, or may be any.
                      enum:
                      - Equal
                      - Exists
                      type: string
                    value:
                      type: string
                      description: The taint's value.
                    effect:
                      enum:
                      - ''
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                      description: 'The taint''s effect. Absent: any.'
                    tolerationSeconds:
                      type: integer
                      description: 'How long a member stays once the node has a NoExecute taint. Absent: for ever.'
                  type: object
                maxItems: 32
                type: array
            type: object
            default: {}
            description: Its nodes.
          status:
            properties:
              nodes:
                description: How many nodes belong to it.
                type: integer
              capacity:
                additionalProperties:
                  minimum: 0
                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
                description: What they can give to pods, less what is idle on those that are cordoned or not ready.
                type: object
              allocated:
                additionalProperties:
                  minimum: 0
                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
                description: What gangs use or have reserved there.
                type: object
              conditions:
                description: 'Valid: it selects nodes, and none that another flavor selects.'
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
            description: What it has. Only the operator writes it.
            x-kubernetes-map-type: atomic
        type: object
