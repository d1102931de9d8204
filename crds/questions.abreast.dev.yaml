# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: questions.abreast.dev
spec:
  group: abreast.dev
  scope: Namespaced
  names:
    kind: Question
    singular: question
    plural: questions
    shortNames:
    - gangquestion
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Command
      type: string
      jsonPath: .spec.command
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A Question is how `kubectl abreast` asks the operator, and lasts a minute at most once it is
          answered. The answer names nothing of another namespace, unless it is asked in the operator's own.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              command:
                description: The command that asks.
                enum:
                - Why
                - Plan
                - Queues
                - Top
                - Usage
                - Overview
                - Gang
                type: string
              arguments:
                default: '{}'
                description: Its arguments, as JSON.
                maxLength: 524288
                type: string
            required:
            - command
            type: object
            description: What is asked.
          status:
            properties:
              accepted:
                type: boolean
                description: Whether an operator has taken it.
              answer:
                type: string
                description: JSON, in gzip and then base64.
              error:
                type: string
                description: Why there is no answer.
            type: object
            description: The answer. Only the operator writes it.
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
