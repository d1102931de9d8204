# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.abreast.dev
spec:
  group: abreast.dev
  scope: Namespaced
  names:
    kind: PodGroup
    singular: podgroup
    plural: podgroups
    shortNames:
    - gang
    - gangs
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
    - name: Queue
      type: string
      jsonPath: .spec.queue
    - name: Workload
      type: string
      jsonPath: .metadata.annotations.abreast\.dev/workload
    - name: User
      type: string
      jsonPath: .status.user
      priority: 1
    - name: Flavor
      type: string
      jsonPath: .status.flavor
      priority: 1
    - name: Place
      type: integer
      jsonPath: .status.placeInLine
      priority: 1
    - name: Min
      type: integer
      jsonPath: .spec.minMember
    - name: Present
      type: integer
      jsonPath: .status.members.present
      priority: 1
    - name: Bound
      type: integer
      jsonPath: .status.members.bound
    - name: Ready
      type: integer
      jsonPath: .status.members.ready
      priority: 1
    - name: Succeeded
      type: integer
      jsonPath: .status.members.succeeded
      priority: 1
    - name: Attempt
      type: integer
      jsonPath: .status.attempt.number
      priority: 1
    - name: Estimated-Start
      type: string
      jsonPath: .status.estimatedStart
    - name: Ends-By
      type: string
      jsonPath: .status.endsBy
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
    schema:
      openAPIV3Schema:
        description: 'A PodGroup is a gang: pods that start together or not at all.'
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              minMember:
                description: How many pods must fit before any of them starts. Pods join by the label abreast.dev/pod-group.
                maximum: 20000
                minimum: 1
                type: integer
              minRoleMember:
                additionalProperties:
                  maximum: 20000
                  minimum: 0
                  type: integer
                description: How many pods of each role must be among them, by the pod label abreast.dev/role.
                maxProperties: 100
                type: object
              maxMember:
                maximum: 20000
                minimum: 1
                type: integer
                description: 'How many may run at once. Further members wait. Absent: 20,000.'
              scheduleTimeoutSeconds:
                default: 0
                description: How long to wait for room, from the first member or the last edit of this spec. 0 waits
                  for ever.
                maximum: 2147483647
                minimum: 0
                type: integer
              scheduleDeadline:
                format: date-time
                type: string
                description: If it has not been released by then it is TimedOut, whatever the timeoutPolicy.
              timeoutPolicy:
                default: Stop
                description: After a timeout, Stop waits for an edit of this spec or a new attempt. Retry backs
                  off and waits again. Neither deletes a pod.
                enum:
                - Stop
                - Retry
                type: string
              bindTimeoutSeconds:
                default: 120
                description: How long a released gang may go without one more member being bound, before it is rolled
                  back. Five times that while a claim is provisioning.
                maximum: 2147483647
                minimum: 1
                type: integer
              memberLossPolicy:
                default: Replace
                description: When a failure or a disruption takes a running gang under its minimum, Replace keeps
                  the other members and waits for replacements. Restart stops and requeues them all.
                enum:
                - Replace
                - Restart
                type: string
              recoveryTimeoutSeconds:
                default: 300
                description: How long a running gang may stay under its minimum, before it is stopped and requeued.
                maximum: 2147483647
                minimum: 1
                type: integer
              readyTimeoutSeconds:
                default: 0
                description: How long its minimum may be bound and not Ready, before it is stopped and requeued.
                  0 is for ever.
                maximum: 2147483647
                minimum: 0
                type: integer
              maxRequeues:
                maximum: 2147483647
                minimum: 0
                type: integer
                description: 'How often it is requeued after a setback of its own. The next one makes it Failed.
                  Preemptions and evictions don''t count. Absent: no limit.'
              spares:
                default: 0
                description: It starts only with room for this many more of its largest member, within its required
                  topology. A lost member is replaced there. Until then that room counts in its queue, and is lent.
                maximum: 100
                minimum: 0
                type: integer
              suspend:
                default: false
                description: Keeps the gang from starting, and stops it if it runs. Its workloads are suspended;
                  other members are evicted.
                type: boolean
              queue:
                default: default
                description: The Queue whose share it uses.
                maxLength: 253
                minLength: 1
                type: string
              flavors:
                description: 'The Flavors that it accepts, best first. Absent: its queue''s.'
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  type: string
                maxItems: 64
                type: array
              priorityClassName:
                type: string
                description: Its priority, if its Queue lists this class. Otherwise its members' lowest priority
                  counts.
              preemptible:
                default: true
                description: If false it is never preempted, and starts only within its queue's deserved share.
                type: boolean
              revocable:
                default: false
                description: Whether it may use revocable nodes. It is stopped and requeued when their window closes.
                type: boolean
              minRuntimeSeconds:
                default: 0
                description: It is safe from preemption this long after it starts, up to its queue's maxProtectionSeconds.
                maximum: 2147483647
                minimum: 0
                type: integer
              maxRuntimeSeconds:
                default: 0
                description: After running this long it is stopped and Failed. In return it may use room that is
                  being kept for a later start. 0 is no limit, or that of its Queue.
                maximum: 2147483647
                minimum: 0
                type: integer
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
                description: Members beyond minMember that are created later, such as a driver's executors. The
                  gang starts only with room for them, which is then kept for recoveryTimeoutSeconds.
                items:
                  properties:
                    role:
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                      description: 'Their label abreast.dev/role. Absent: any member beyond the minimum counts as
                        one of them.'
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
                            enum: &id001
                            - Equal
                            - Exists
                            type: string
                          value:
                            type: string
                            description: The taint's value.
                          effect:
                            enum: &id002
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
              minResources:
                additionalProperties:
                  minimum: 0
                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
                description: 'Where only a total is known: the gang starts only while this much is free in the cluster.
                  It is checked, and not kept.'
                maxProperties: 32
                type: object
              profile:
                maxLength: 63
                type: string
                description: 'The scoring profile, from the operator''s configuration. Absent: default.'
            required:
            - minMember
            type: object
            description: What the gang needs.
          status:
            properties:
              phase:
                enum:
                - Pending
                - Waiting
                - Running
                - TimedOut
                - Succeeded
                - Failed
                type: string
                description: 'Pending: too few members exist. Waiting: no room yet, or being released. Running:
                  the minimum is bound. TimedOut: the timeout passed before release. Succeeded, Failed: the attempt
                  has ended.'
              message:
                description: Why the gang is in this phase, with numbers.
                type: string
              observedGeneration:
                description: The generation of the spec that this status is about.
                type: integer
              user:
                type: string
                description: Who submitted it. Absent if no webhook saw that; its namespace then stands in.
              members:
                properties:
                  present:
                    description: Members that exist and have not finished.
                    type: integer
                  gated:
                    description: Members that wait at the gate.
                    type: integer
                  bound:
                    description: Members that have a node.
                    type: integer
                  ready:
                    description: Members that are Ready.
                    type: integer
                  succeeded:
                    description: Members that succeeded in this attempt, deleted ones too.
                    type: integer
                  failed:
                    description: Members that failed in this attempt, deleted ones too.
                    type: integer
                type: object
                description: The members, counted by state.
              conditions:
                description: MembersPresent, Reserved, Scheduled, Ready and Degraded, and MembersHealthy while that
                  is false.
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
              attempt:
                properties:
                  number:
                    description: Counts from 1.
                    type: integer
                  startedAt:
                    description: When the first member came. Among gangs of one priority the oldest attempt goes
                      first.
                    format: date-time
                    type: string
                  newestMemberAt:
                    description: When the newest member was created.
                    format: date-time
                    type: string
                  waitingSince:
                    format: date-time
                    type: string
                    description: What scheduleTimeoutSeconds counts from. Absent while that clock is stopped.
                  incompleteSince:
                    format: date-time
                    type: string
                    description: What bindTimeoutSeconds counts from or, in the phase Running, recoveryTimeoutSeconds.
                  shortfall:
                    enum:
                    - Rollout
                    - Loss
                    type: string
                    description: Why it runs under its minimum, where that is known. A rollout never gets it stopped.
                  strandedSince:
                    format: date-time
                    type: string
                    description: Since when kube-scheduler has refused a released member.
                  resumedAt:
                    format: date-time
                    type: string
                    description: When its workload was resumed, until a member is released. bindTimeoutSeconds counts
                      from it.
                  waitsAtGate:
                    type: boolean
                    description: Whether its workload is resumed without room, because earlier pods did not come
                      or did not fit as planned.
                  observedPods:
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
                                description: Whether the taint's value must be equal, or may be any.
                                enum: *id001
                                type: string
                              value:
                                type: string
                                description: The taint's value.
                              effect:
                                enum: *id002
                                type: string
                                description: 'The taint''s effect. Absent: any.'
                              tolerationSeconds:
                                type: integer
                                description: Has no bearing on placement. It is accepted so that a pod's tolerations
                                  can be copied here.
                            type: object
                          type: array
                        template:
                          description: A checksum of the template that they were made from.
                          type: string
                      required:
                      - count
                      - requests
                      - template
                      type: object
                    type: array
                    description: What its pods asked for, where admission had changed them. It is planned so until
                      its template changes.
                  stage:
                    type: integer
                    description: How many of its workload's pod sets that others wait for had finished when the
                      attempt began.
                  stagesSince:
                    format: date-time
                    type: string
                    description: Since when it has run without the members that its workload creates later.
                  ranAt:
                    format: date-time
                    type: string
                    description: When the minimum was first bound.
                  runningSince:
                    format: date-time
                    type: string
                    description: When it last began to run. Absent while it is stopped.
                  runningMinimum:
                    properties:
                      members:
                        description: How many members it needs in all.
                        type: integer
                      roles:
                        additionalProperties:
                          type: integer
                        type: object
                        description: The same by role.
                    required:
                    - members
                    type: object
                    description: Present while it runs with a lower minimum than its spec's, because it was scaled
                      or edited meanwhile.
                  idleSince:
                    format: date-time
                    type: string
                    description: Since when no member has been alive, under an owner of a kind that Abreast does
                      not watch.
                  endedAt:
                    format: date-time
                    type: string
                    description: When the attempt ended.
                  ranSeconds:
                    type: integer
                    description: How long it has run, apart from its present run.
                  lentBy:
                    items:
                      type: string
                    type: array
                    description: The UIDs of the waiting gangs whose drained room it has borrowed. It is stopped
                      if that lets one start.
                  backfilled:
                    type: boolean
                    description: Whether it got drained, earmarked or reserved room because of its time limit.
                  promotedAt:
                    format: date-time
                    type: string
                    description: When an administrator moved it to the front, with `abreast promote`. That lasts
                      for one run.
                  extendedBySeconds:
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                    description: What an administrator has added to the time limit of its present run, with `abreast
                      extend`.
                  reclaimed:
                    type: boolean
                    description: Whether it took its room back from another queue. It then yields only to a queue
                      that is worse off.
                  setbacks:
                    description: Timeouts and rollbacks so far. Each doubles the next back-off.
                    type: integer
                  requeues:
                    type: integer
                    description: Those of the setbacks that count toward maxRequeues, if it has that.
                  disrupted:
                    type: boolean
                    description: Whether it is under its minimum because a member was evicted or preempted.
                  notReadySince:
                    format: date-time
                    type: string
                    description: What readyTimeoutSeconds counts from.
                  destination:
                    items:
                      properties:
                        role:
                          type: string
                          description: The role of the members that this room is for, or (spare).
                        requests:
                          additionalProperties:
                            minimum: 0
                            pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                            x-kubernetes-int-or-string: true
                          description: What each of them requests.
                          type: object
                        nodes:
                          description: The nodes, separated by commas. NAME*3 is room for three members.
                          pattern: ^[^,*]+(\*[0-9]{1,6})?(,[^,*]+(\*[0-9]{1,6})?)*$
                          type: string
                      required: &id003
                      - requests
                      - nodes
                      type: object
                    type: array
                    description: The room to which it is being moved.
                  repairs:
                    type: integer
                    description: Rounds of repairs since it last began to run. Each doubles the pause before the
                      next.
                  notBefore:
                    format: date-time
                    type: string
                    description: When the present back-off ends.
                  cause:
                    properties:
                      reason:
                        description: One CamelCase word.
                        type: string
                      message:
                        description: The same in a sentence.
                        type: string
                    required:
                    - reason
                    - message
                    type: object
                    description: The last setback, or how the attempt ended.
                  avoidNodes:
                    items:
                      type: string
                    type: array
                    description: Nodes on which a member failed, or failed to bind. They are used only if no others
                      will do.
                  avoidUntil:
                    format: date-time
                    type: string
                    description: When those nodes are forgiven.
                  owners:
                    description: The members' controllers. The attempt lasts while one of them has more to run.
                    items:
                      properties:
                        apiVersion:
                          description: The owner's API version.
                          type: string
                        kind:
                          description: The owner's kind.
                          type: string
                        name:
                          description: The owner's name.
                          type: string
                        uid:
                          description: The owner's UID.
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      - uid
                      type: object
                    type: array
                  tally:
                    properties:
                      succeeded:
                        description: Members seen to succeed.
                        type: integer
                      succeededByRole:
                        additionalProperties:
                          type: integer
                        type: object
                        description: The same, for each role that has a minimum.
                      failed:
                        description: Members seen to fail.
                        type: integer
                      counted:
                        type: string
                        description: The first eight characters of the UID of each remaining pod that must not be
                          counted again.
                    type: object
                    description: The members that have finished.
                required:
                - number
                - startedAt
                - newestMemberAt
                type: object
                description: The present or last run of the gang.
              reservation:
                items:
                  properties:
                    role:
                      type: string
                      description: The role of the members that this room is for, or (spare).
                    requests:
                      additionalProperties:
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                        x-kubernetes-int-or-string: true
                      description: What each of them requests.
                      type: object
                    nodes:
                      description: The nodes, separated by commas. NAME*3 is room for three members.
                      pattern: ^[^,*]+(\*[0-9]{1,6})?(,[^,*]+(\*[0-9]{1,6})?)*$
                      type: string
                  required: *id003
                  type: object
                type: array
                description: The room that is promised to this gang. A new leader resumes from it.
              spares:
                items:
                  type: string
                type: array
                description: The node of each spare that it has.
              flavor:
                type: string
                description: The Flavor of the nodes that it has, or had when it ended. If its roles have several,
                  all, with commas.
              stop:
                properties:
                  reason:
                    description: One CamelCase word.
                    type: string
                  message:
                    description: The same in a sentence.
                    type: string
                  final:
                    description: Whether the attempt then fails, because members without an owner can't be replaced.
                    type: boolean
                required:
                - reason
                - message
                type: object
                description: Present while the gang is being stopped.
              preemption:
                properties:
                  victims:
                    description: What is being evicted.
                    items:
                      properties:
                        kind:
                          description: A whole gang, or a single pod.
                          enum:
                          - PodGroup
                          - Pod
                          type: string
                        namespace:
                          description: Its namespace, or empty if that is not the gang's own.
                          type: string
                        name:
                          description: Its name, or empty likewise.
                          type: string
                        uid:
                          description: Its UID.
                          type: string
                        runningSince:
                          format: date-time
                          type: string
                          description: Which run of a gang is meant, so that a later one is left alone.
                        why:
                          enum:
                          - Borrowed
                          - TimeSlice
                          - Moved
                          type: string
                          description: '`Borrowed` if its room was lent, `TimeSlice` if its slice is over, `Moved`
                            if it fits elsewhere; absent if it goes for priority or share.'
                        movesTo:
                          items:
                            properties:
                              role:
                                type: string
                                description: The role of the members that this room is for, or (spare).
                              requests:
                                additionalProperties:
                                  minimum: 0
                                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                                  x-kubernetes-int-or-string: true
                                description: What each of them requests.
                                type: object
                              nodes:
                                description: The nodes, separated by commas. NAME*3 is room for three members.
                                pattern: ^[^,*]+(\*[0-9]{1,6})?(,[^,*]+(\*[0-9]{1,6})?)*$
                                type: string
                            required: *id003
                            type: object
                          type: array
                          description: The room that is free for it, if it is moved.
                      required:
                      - kind
                      - namespace
                      - name
                      - uid
                      type: object
                    type: array
                  acrossQueues:
                    description: Whether it takes back room that other queues have borrowed.
                    type: boolean
                required:
                - victims
                type: object
                description: Present while others are evicted for this gang. The room is in its reservation already.
              placeInLine:
                type: integer
                description: Among the waiting gangs of its queue, from 1.
              earmarks:
                items:
                  properties:
                    queue:
                      description: 'The queue that has the capability: the gang''s own, or an ancestor.'
                      type: string
                    resource:
                      description: The resource, with its flavor if the capability is for one.
                      type: string
                  required:
                  - queue
                  - resource
                  type: object
                type: array
                description: The capabilities of which later gangs get only what this one does not need. A new leader
                  resumes from it.
              priority:
                type: integer
                description: Its priority, unless that is 0.
              estimatedStart:
                format: date-time
                type: string
                description: When it is expected to start, going by what runs and waits now. Absent if nothing suggests
                  a time.
              estimate:
                properties:
                  restsOn:
                    description: 'Limits: every gang that ends before then is taken to run for its whole time limit.
                      Guesses: some are taken to run as long as their users'' earlier gangs did.'
                    enum:
                    - Limits
                    - Guesses
                    type: string
                  waitsFor:
                    description: What must happen last before it starts.
                    type: string
                required:
                - restsOn
                - waitsFor
                type: object
                description: What that time rests on.
              endsBy:
                format: date-time
                type: string
                description: When it reaches its time limit, if it runs and has one.
              stops:
                items:
                  properties:
                    reason:
                      description: One CamelCase word.
                      type: string
                    message:
                      description: The same in a sentence.
                      type: string
                    at:
                      description: When the stop began.
                      format: date-time
                      type: string
                    forGang:
                      type: string
                      description: The gang that got its room, as NAMESPACE/NAME, if that is of the same namespace.
                    ranSeconds:
                      type: integer
                      description: How long the run had lasted.
                  required:
                  - reason
                  - message
                  - at
                  type: object
                type: array
                description: The last five times that it was stopped, oldest first.
              usage:
                properties:
                  hours:
                    additionalProperties:
                      type: number
                    description: By resource, for the room that it had while it ran. Those of memory are of a GiB.
                    type: object
                  until:
                    description: The time through which they are counted.
                    format: date-time
                    type: string
                required:
                - hours
                - until
                type: object
                description: What its attempt has used. It is brought up to date when its room changes, and when
                  it ends.
            type: object
            description: Where the gang stands. Only the operator writes it.
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: metadata.name must be at most 63 characters, to fit the label abreast.dev/pod-group
        - rule: '!has(self.spec.maxMember) || self.spec.maxMember >= self.spec.minMember'
          message: spec.maxMember must be at least spec.minMember
        - rule: '!has(oldSelf.status) || !has(oldSelf.status.reservation) || self.status.message != oldSelf.status.message
            || (self.spec.queue == oldSelf.spec.queue && self.spec.preemptible == oldSelf.spec.preemptible && self.spec.revocable
            == oldSelf.spec.revocable && (oldSelf.spec.maxRuntimeSeconds == 0 || self.spec.maxRuntimeSeconds > 0
            && self.spec.maxRuntimeSeconds <= oldSelf.spec.maxRuntimeSeconds))'
          message: while a gang has room, spec.queue, spec.preemptible and spec.revocable can't change and spec.maxRuntimeSeconds
            can't grow; suspend it first
