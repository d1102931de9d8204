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
                description: Under Fair users take turns, and a gang may pass one that does not fit. Under StrictFIFO
                  none passes a gang that could fit. ShortestFirst goes by the run time that each user's earlier
                  gangs suggest, at most the gang's limit.
                enum:
                - Fair
                - StrictFIFO
                - ShortestFirst
                type: string
              patienceSeconds:
                default: 86400
                description: 'A gang that has waited this long goes first: under ShortestFirst, under time slices,
                  where users take turns, and among its user''s gangs at a perUser limit.'
                maximum: 2147483647
                minimum: 0
                type: integer
              timeSliceSeconds:
                default: 0
                description: A preemptible gang that has run this long yields to one of this queue that has had
                  less. 0 is never.
                maximum: 2147483647
                minimum: 0
                type: integer
              gangDefaults:
                properties:
                  minRoleMember:
                    additionalProperties:
                      maximum: 20000
                      minimum: 0
                      type: integer
                    maxProperties: 100
                    type: object
                    description: How many pods of each role must be among them, by the pod label abreast.dev/role.
                  maxMember:
                    maximum: 20000
                    minimum: 1
                    type: integer
                    description: 'How many may run at once. Further members wait. Absent: 20,000.'
                  scheduleTimeoutSeconds:
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                    description: How long to wait for room, from the first member or the last edit of this spec.
                      0 waits for ever.
                  scheduleDeadline:
                    format: date-time
                    type: string
                    description: If it has not been released by then it is TimedOut, whatever the timeoutPolicy.
                  timeoutPolicy:
                    enum:
                    - Stop
                    - Retry
                    type: string
                    description: After a timeout, Stop waits for an edit of this spec or a new attempt. Retry backs
                      off and waits again. Neither deletes a pod.
                  bindTimeoutSeconds:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                    description: How long a released gang may go without one more member being bound, before it
                      is rolled back. Five times that while a claim is provisioning.
                  memberLossPolicy:
                    enum:
                    - Replace
                    - Restart
                    type: string
                    description: When a failure or a disruption takes a running gang under its minimum, Replace
                      keeps the other members and waits for replacements. Restart stops and requeues them all.
                  recoveryTimeoutSeconds:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                    description: How long a running gang may stay under its minimum, before it is stopped and requeued.
                  readyTimeoutSeconds:
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                    description: How long its minimum may be bound and not Ready, before it is stopped and requeued.
                      0 is for ever.
                  maxRequeues:
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                    description: 'How often it is requeued after a setback of its own. The next one makes it Failed.
                      Preemptions and evictions don''t count. Absent: no limit.'
                  spares:
                    maximum: 100
                    minimum: 0
                    type: integer
                    description: It starts only with room for this many more of its largest member, within its required
                      topology. A lost member is replaced there. Until then that room counts in its queue, and is
                      lent.
                  flavors:
                    items:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    maxItems: 64
                    type: array
                    description: 'The Flavors that it accepts, best first. Absent: its queue''s.'
                  priorityClassName:
                    type: string
                    description: Its priority, if its Queue lists this class. Otherwise its members' lowest priority
                      counts.
                  preemptible:
                    type: boolean
                    description: If false it is never preempted, and starts only within its queue's deserved share.
                  revocable:
                    type: boolean
                    description: Whether it may use revocable nodes. It is stopped and requeued when their window
                      closes.
                  minRuntimeSeconds:
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                    description: It is safe from preemption this long after it starts, up to its queue's maxProtectionSeconds.
                  maxRuntimeSeconds:
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                    description: After running this long it is stopped and Failed. In return it may use room that
                      is being kept for a later start. 0 is no limit, or that of its Queue.
                  topology:
                    properties:
                      required:
                        maxLength: 317
                        pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                        type: string
                        description: All members share one value of this node label.
                      preferred:
                        description: Node labels, widest first. The gang uses as few values of each as it can.
                        items:
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        maxItems: 8
                        type: array
                      segment:
                        properties:
                          size:
                            description: How many consecutive ranks of one role make a segment.
                            maximum: 20000
                            minimum: 1
                            type: integer
                          key:
                            description: The node label whose value they share.
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                            type: string
                        required:
                        - size
                        - key
                        type: object
                        description: Keeps each run of ranks together.
                    type: object
                    description: How close together the members must be.
                  expected:
                    items:
                      properties:
                        role:
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                          description: 'Their label abreast.dev/role. Absent: any member beyond the minimum counts
                            as one of them.'
                        count:
                          description: How many will come.
                          maximum: 20000
                          minimum: 0
                          type: integer
                        requests:
                          additionalProperties:
                            minimum: 0
                            pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                            x-kubernetes-int-or-string: true
                          description: What each will request.
                          maxProperties: 32
                          type: object
                        nodeSelector:
                          additionalProperties:
                            type: string
                          description: Their node selector.
                          type: object
                        tolerations:
                          description: Their tolerations.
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
                                description: Has no bearing on placement. It is accepted so that a pod's tolerations
                                  can be copied here.
                            type: object
                          type: array
                      required:
                      - count
                      - requests
                      type: object
                    maxItems: 8
                    type: array
                    description: Members beyond minMember that are created later, such as a driver's executors.
                      The gang starts only with room for them, which is then kept for recoveryTimeoutSeconds.
                  minResources:
                    additionalProperties:
                      minimum: 0
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                      x-kubernetes-int-or-string: true
                    maxProperties: 32
                    type: object
                    description: 'Where only a total is known: the gang starts only while this much is free in the
                      cluster. It is checked, and not kept.'
                  profile:
                    maxLength: 63
                    type: string
                    description: 'The scoring profile, from the operator''s configuration. Absent: default.'
                type: object
                description: Fields of a PodGroup's spec, for gangs that leave them out. Each that is absent here
                  comes from the parent.
              maxRuntimeSeconds:
                default: 0
                description: The longest time limit that a gang here or below may ask for. One that asks for none
                  gets this. 0 is no limit.
                maximum: 2147483647
                minimum: 0
                type: integer
              maxGraceSeconds:
                maximum: 2147483647
                minimum: 1
                type: integer
                description: The longest that a member here or below may take to stop, when it is preempted or stopped.
              perUser:
                properties:
                  capability:
                    additionalProperties:
                      minimum: 0
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                      x-kubernetes-int-or-string: true
                    description: The most that one user's gangs may have at once.
                    type: object
                  maxRunning:
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    description: How many gangs one user may run at once.
                type: object
                description: Limits for each user, over this queue and those below it.
              budget:
                properties:
                  period:
                    description: 'It renews at midnight in UTC: each day, each Monday, or on the first of each month.'
                    enum:
                    - Day
                    - Week
                    - Month
                    type: string
                  hours:
                    additionalProperties:
                      minimum: 0
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                      x-kubernetes-int-or-string: true
                    description: The hours of each resource that may be run or held in one period.
                    maxProperties: 32
                    minProperties: 1
                    type: object
                  whenSpent:
                    default: Wait
                    description: Wait starts no more gangs that ask for a spent resource. Borrow starts them in
                      idle room, which other queues may take back. Gangs that run go on.
                    enum:
                    - Wait
                    - Borrow
                    type: string
                required:
                - period
                - hours
                type: object
                description: What this queue and those below it may use in a day, a week or a month.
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
              budget:
                properties:
                  used:
                    additionalProperties:
                      type: number
                    description: The hours of this period, in whole hundredths of the budget. Those of memory are
                      of a GiB.
                    type: object
                  renewsAt:
                    description: When the next period begins.
                    format: date-time
                    type: string
                required:
                - renewsAt
                type: object
                description: How much of its budget is spent.
              conditions:
                description: 'Ready: it starts gangs, and its guarantee can be kept. Valid: all in its spec has
                  the effect that it seems to. WithinBudget, if it has one: no resource''s hours are spent.'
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
