# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereservations.abreast.dev
spec:
  group: abreast.dev
  scope: Cluster
  names:
    kind: NodeReservation
    singular: nodereservation
    plural: nodereservations
    shortNames:
    - noderes
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Start
      type: string
      jsonPath: .spec.start
    - name: End
      type: string
      jsonPath: .spec.end
    - name: Nodes
      type: integer
      jsonPath: .status.nodeCount
    - name: Queues
      type: string
      jsonPath: .spec.queues
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    schema:
      openAPIV3Schema:
        description: A NodeReservation keeps nodes free between two times, for maintenance or for some queues.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              start:
                description: When it begins, such as 2027-01-08T09:00:00Z.
                format: date-time
                type: string
              end:
                description: When it ends.
                format: date-time
                type: string
              nodeSelector:
                additionalProperties:
                  type: string
                description: 'The labels of its nodes. Absent: all nodes.'
                type: object
              count:
                maximum: 1000000
                minimum: 1
                type: integer
                description: 'How many of those nodes. One that fails is replaced. Absent: all that match.'
              queues:
                description: 'The queues whose gangs may use them, with the queues under those. Absent: nobody,
                  for maintenance.'
                items:
                  type: string
                maxItems: 100
                type: array
            required:
            - start
            - end
            type: object
            description: Which nodes, when, and for whom.
          status:
            properties:
              phase:
                enum:
                - Upcoming
                - Active
                - Ended
                type: string
                description: Whether it has begun or ended.
              nodes:
                description: The nodes that it has.
                items:
                  type: string
                type: array
              nodeCount:
                description: How many they are.
                type: integer
              conditions:
                description: 'Ready: it has all its nodes to itself, and nothing that runs there will outlast its
                  start.'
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
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - rule: self.spec.end > self.spec.start
          message: spec.end must be after spec.start
        - rule: self.spec.start.getFullYear() > 1970 && self.spec.end.getFullYear() < 9000
          message: spec.start and spec.end must be in the years 1971 to 8999
        - rule: size(self.metadata.name) <= 63
          message: metadata.name must be at most 63 characters, to fit the taint abreast.dev/reserved
