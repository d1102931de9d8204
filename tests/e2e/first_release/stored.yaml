# What the first release's operator left on five nodes of 8 GPUs when it was stopped, less the API server's defaults.
# Never change this file.
kind: Queue
metadata: {name: team, uid: bc97e29c-c4bd-4faa-b9dc-7e4193ef67d9}
spec:
  capability: {nvidia.com/gpu: 64}
  maxProtectionSeconds: 3600
  ordering: Fair
  priority: 0
  reclaimable: true
  state: Open
  weight: 1
status:
  allocated: {nvidia.com/gpu: '40', pods: '5'}
  conditions:
  - {lastTransitionTime: '2026-12-26T21:25:35Z', message: '', observedGeneration: 1, reason: Open, status: 'True', type: Ready}
  counts: {failed: 0, pending: 1, running: 2, succeeded: 1, timedOut: 1, waiting: 2}
  deserved: {nvidia.com/gpu: '40'}
  share: '1'
---
kind: Job
metadata:
  name: suspended
  namespace: NAMESPACE
  uid: a20c7f44-cc3f-4899-940c-47044ff44f0b
  annotations: {abreast.dev/suspended-by: suspended}
spec:
  parallelism: 1
  completions: 1
  backoffLimit: 6
  manualSelector: false
  template:
    metadata:
      labels: {abreast.dev/pod-group: suspended}
    spec:
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, '3600']
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: IfNotPresent
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      dnsPolicy: ClusterFirst
      securityContext: {}
      schedulerName: default-scheduler
  completionMode: Indexed
  suspend: true
  podReplacementPolicy: TerminatingOrFailed
---
kind: Pod
metadata:
  name: degraded-0
  namespace: NAMESPACE
  uid: 718a469c-051c-4acd-826f-263b22c5b34f
  labels: {abreast.dev/pod-group: degraded}
spec:
  containers:
  - name: main
    image: busybox:1.37
    command: [sleep, '3600']
    resources:
      limits: {nvidia.com/gpu: '8'}
      requests: {nvidia.com/gpu: '8'}
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  nodeName: n3
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchFields:
          - key: metadata.name
            operator: In
            values: [n3]
  schedulerName: default-scheduler
  priority: 0
  preemptionPolicy: PreemptLowerPriority
status: {phase: Running, nominatedNodeName: n3}
---
kind: Pod
metadata:
  name: done-0
  namespace: NAMESPACE
  uid: f1fec442-2202-4e77-82c4-0fd3299757f8
  labels: {abreast.dev/pod-group: done}
spec:
  containers:
  - name: main
    image: busybox:1.37
    command: [sleep, '3600']
    resources: {}
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  nodeName: n1
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchFields:
          - key: metadata.name
            operator: In
            values: [n1]
  schedulerName: default-scheduler
  priority: 0
  preemptionPolicy: PreemptLowerPriority
status: {phase: Succeeded, nominatedNodeName: n1}
---
kind: Pod
metadata:
  name: late-0
  namespace: NAMESPACE
  uid: 08e942cf-c070-44f2-bd58-1d6dab43a2ef
  labels: {abreast.dev/pod-group: late}
spec:
  containers:
  - name: main
    image: busybox:1.37
    command: [sleep, '3600']
    resources:
      limits: {nvidia.com/gpu: '9'}
      requests: {nvidia.com/gpu: '9'}
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  schedulerName: default-scheduler
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  schedulingGates:
  - {name: abreast.dev/gang}
status: {phase: Pending}
---
kind: Pod
metadata:
  name: reserved-0
  namespace: NAMESPACE
  uid: cc3e79e9-8687-4e6b-ae07-291d717c2c83
  labels: {abreast.dev/pod-group: reserved}
spec:
  containers:
  - name: main
    image: busybox:1.37
    command: [sleep, '3600']
    resources:
      limits: {nvidia.com/gpu: '8'}
      requests: {nvidia.com/gpu: '8'}
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  schedulerName: default-scheduler
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  schedulingGates:
  - {name: abreast.dev/gang}
status: {phase: Pending, nominatedNodeName: n5}
---
kind: Pod
metadata:
  name: running-0
  namespace: NAMESPACE
  uid: e92e0545-ccc0-4a73-9323-fd5fea79a9ca
  labels: {abreast.dev/pod-group: running}
spec:
  containers:
  - name: main
    image: busybox:1.37
    command: [sleep, '3600']
    resources:
      limits: {nvidia.com/gpu: '8'}
      requests: {nvidia.com/gpu: '8'}
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  nodeName: n1
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchFields:
          - key: metadata.name
            operator: In
            values: [n1]
  schedulerName: default-scheduler
  priority: 0
  preemptionPolicy: PreemptLowerPriority
status: {phase: Running, nominatedNodeName: n1}
---
kind: Pod
metadata:
  name: running-1
  namespace: NAMESPACE
  uid: f83574cb-92cc-415b-852a-f9e23f741eb7
  labels: {abreast.dev/pod-group: running}
spec:
  containers:
  - name: main
    image: busybox:1.37
    command: [sleep, '3600']
    resources:
      limits: {nvidia.com/gpu: '8'}
      requests: {nvidia.com/gpu: '8'}
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  nodeName: n2
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchFields:
          - key: metadata.name
            operator: In
            values: [n2]
  schedulerName: default-scheduler
  priority: 0
  preemptionPolicy: PreemptLowerPriority
status: {phase: Running, nominatedNodeName: n2}
---
kind: Pod
metadata:
  name: waiting-0
  namespace: NAMESPACE
  uid: 26ba332b-b21e-40ab-b03f-b65926230237
  labels: {abreast.dev/pod-group: waiting}
spec:
  containers:
  - name: main
    image: busybox:1.37
    command: [sleep, '3600']
    resources:
      limits: {nvidia.com/gpu: '8'}
      requests: {nvidia.com/gpu: '8'}
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  schedulerName: default-scheduler
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  schedulingGates:
  - {name: abreast.dev/gang}
status: {phase: Pending, nominatedNodeName: n1}
---
kind: Pod
metadata:
  name: waiting-1
  namespace: NAMESPACE
  uid: bc982028-178c-45b0-8496-ffeb43816ad6
  labels: {abreast.dev/pod-group: waiting}
spec:
  containers:
  - name: main
    image: busybox:1.37
    command: [sleep, '3600']
    resources:
      limits: {nvidia.com/gpu: '8'}
      requests: {nvidia.com/gpu: '8'}
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  schedulerName: default-scheduler
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  schedulingGates:
  - {name: abreast.dev/gang}
status: {phase: Pending, nominatedNodeName: n2}
---
kind: Pod
metadata:
  name: abreast-placeholder-6aad0c86fd7a
  namespace: abreast-system
  uid: 06c4b827-61ed-4cd1-9a8c-d4d99c88d67a
  labels: {abreast.dev/helper: placeholder}
  annotations: {abreast.dev/holds-for: NAMESPACE/degraded}
spec:
  containers:
  - name: placeholder
    image: pause:3.10
    resources:
      limits: {cpu: '0', memory: '0', nvidia.com/gpu: '8'}
      requests: {cpu: '0', memory: '0', nvidia.com/gpu: '8'}
    securityContext:
      capabilities:
        drop: [ALL]
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      seccompProfile: {type: RuntimeDefault}
  restartPolicy: Always
  terminationGracePeriodSeconds: 30
  automountServiceAccountToken: false
  schedulerName: default-scheduler
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  schedulingGates:
  - {name: abreast.dev/placeholder}
status: {phase: Pending, nominatedNodeName: n4}
---
kind: PodGroup
metadata: {name: degraded, namespace: NAMESPACE, uid: 708771a1-8c30-408b-a750-21be8e0790b7}
spec: {bindTimeoutSeconds: 120, maxRuntimeSeconds: 0, memberLossPolicy: Replace, minMember: 2, minRuntimeSeconds: 0, preemptible: true,
  queue: team, recoveryTimeoutSeconds: 300, revocable: false, scheduleTimeoutSeconds: 0, suspend: false, timeoutPolicy: Stop}
status:
  attempt: {incompleteSince: '2026-12-26T21:25:38.925215Z', newestMemberAt: '2026-12-26T21:25:38Z', number: 1, ranAt: '2026-12-26T21:25:38.818792Z',
    runningSince: '2026-12-26T21:25:38.818792Z', startedAt: '2026-12-26T21:25:38.386998Z'}
  conditions:
  - {lastTransitionTime: '2026-12-26T21:25:38Z', message: 1 of 2 members exist, observedGeneration: 1, reason: TooFewMembers,
    status: 'False', type: MembersPresent}
  - {lastTransitionTime: '2026-12-26T21:25:38Z', message: room for 2 members on 2 nodes, observedGeneration: 1, reason: RoomReserved,
    status: 'True', type: Reserved}
  - {lastTransitionTime: '2026-12-26T21:25:38Z', message: the minimum was bound, observedGeneration: 1, reason: MinimumBound,
    status: 'True', type: Scheduled}
  - {lastTransitionTime: '2026-12-26T21:25:38Z', message: 1 ready, observedGeneration: 1, reason: MembersNotReady, status: 'False',
    type: Ready}
  - {lastTransitionTime: '2026-12-26T21:25:38Z', message: 1 of 2 members are bound; 1 of 2 members exist, observedGeneration: 1,
    reason: UnderMinimum, status: 'True', type: Degraded}
  members: {bound: 1, failed: 0, gated: 0, present: 1, ready: 1, succeeded: 0}
  message: 1 of 2 members are bound; 1 of 2 members exist
  observedGeneration: 1
  phase: Running
  reservation:
  - nodes: n3,n4
    requests: {nvidia.com/gpu: '8'}
---
kind: PodGroup
metadata: {name: done, namespace: NAMESPACE, uid: 321acabb-e774-4ec0-b443-c97237b57c34}
spec: {bindTimeoutSeconds: 120, maxRuntimeSeconds: 0, memberLossPolicy: Replace, minMember: 1, minRuntimeSeconds: 0, preemptible: true,
  queue: team, recoveryTimeoutSeconds: 300, revocable: false, scheduleTimeoutSeconds: 0, suspend: false, timeoutPolicy: Stop}
status:
  attempt:
    cause: {message: 'all members have ended: 1 succeeded, 0 failed', reason: Completed}
    endedAt: '2026-12-26T21:25:35.531917Z'
    newestMemberAt: '2026-12-26T21:25:34Z'
    number: 1
    ranAt: '2026-12-26T21:25:35.407126Z'
    startedAt: '2026-12-26T21:25:34.930709Z'
    tally: {counted: f1fec442, failed: 0, succeeded: 1}
  conditions:
  - {lastTransitionTime: '2026-12-26T21:25:35Z', message: 'all members have ended: 1 succeeded, 0 failed', observedGeneration: 1,
    reason: Completed, status: 'False', type: MembersPresent}
  - {lastTransitionTime: '2026-12-26T21:25:35Z', message: 'all members have ended: 1 succeeded, 0 failed', observedGeneration: 1,
    reason: Completed, status: 'False', type: Reserved}
  - {lastTransitionTime: '2026-12-26T21:25:35Z', message: the minimum was bound, observedGeneration: 1, reason: MinimumBound,
    status: 'True', type: Scheduled}
  - {lastTransitionTime: '2026-12-26T21:25:34Z', message: 0 ready, observedGeneration: 1, reason: MembersNotReady, status: 'False',
    type: Ready}
  - {lastTransitionTime: '2026-12-26T21:25:34Z', message: '', observedGeneration: 1, reason: NoLoss, status: 'False', type: Degraded}
  members: {bound: 0, failed: 0, gated: 0, present: 0, ready: 0, succeeded: 1}
  message: 'all members have ended: 1 succeeded, 0 failed'
  observedGeneration: 1
  phase: Succeeded
---
kind: PodGroup
metadata: {name: late, namespace: NAMESPACE, uid: bda14627-674e-464d-8e6f-fce09333b54b}
spec: {bindTimeoutSeconds: 120, maxRuntimeSeconds: 0, memberLossPolicy: Replace, minMember: 1, minRuntimeSeconds: 0, preemptible: true,
  queue: team, recoveryTimeoutSeconds: 300, revocable: false, scheduleTimeoutSeconds: 1, suspend: false, timeoutPolicy: Stop}
status:
  attempt:
    cause: {message: 'timed out after 1s: 0 of 1 members fit: 5 nodes lack nvidia.com/gpu (want 9, best free 8); an empty
        cluster would not do either', reason: TimedOut}
    newestMemberAt: '2026-12-26T21:25:35Z'
    number: 1
    startedAt: '2026-12-26T21:25:35.698891Z'
  conditions:
  - {lastTransitionTime: '2026-12-26T21:25:35Z', message: '1 exist, 1 needed', observedGeneration: 1, reason: EnoughMembers,
    status: 'True', type: MembersPresent}
  - {lastTransitionTime: '2026-12-26T21:25:35Z', message: 'timed out after 1s: 0 of 1 members fit: 5 nodes lack nvidia.com/gpu
      (want 9, best free 8); an empty cluster would not do either; edit the spec to try again', observedGeneration: 1, reason: TimedOut,
    status: 'False', type: Reserved}
  - {lastTransitionTime: '2026-12-26T21:25:35Z', message: 'timed out after 1s: 0 of 1 members fit: 5 nodes lack nvidia.com/gpu
      (want 9, best free 8); an empty cluster would not do either; edit the spec to try again', observedGeneration: 1, reason: TimedOut,
    status: 'False', type: Scheduled}
  - {lastTransitionTime: '2026-12-26T21:25:35Z', message: 0 ready, observedGeneration: 1, reason: MembersNotReady, status: 'False',
    type: Ready}
  - {lastTransitionTime: '2026-12-26T21:25:35Z', message: '', observedGeneration: 1, reason: NoLoss, status: 'False', type: Degraded}
  members: {bound: 0, failed: 0, gated: 1, present: 1, ready: 0, succeeded: 0}
  message: 'timed out after 1s: 0 of 1 members fit: 5 nodes lack nvidia.com/gpu (want 9, best free 8); an empty cluster would
    not do either; edit the spec to try again'
  observedGeneration: 1
  phase: TimedOut
---
kind: PodGroup
metadata: {name: reserved, namespace: NAMESPACE, uid: 7f730aa1-474d-41f0-8335-e0b3cf0b0971}
spec: {bindTimeoutSeconds: 120, maxRuntimeSeconds: 0, memberLossPolicy: Replace, minMember: 1, minRuntimeSeconds: 0, preemptible: true,
  queue: team, recoveryTimeoutSeconds: 300, revocable: false, scheduleTimeoutSeconds: 0, suspend: false, timeoutPolicy: Stop}
status:
  attempt: {newestMemberAt: '2026-12-26T21:25:39Z', number: 1, startedAt: '2026-12-26T21:25:39.216811Z', waitingSince: '2026-12-26T21:25:39.216811Z'}
  conditions:
  - {lastTransitionTime: '2026-12-26T21:25:39Z', message: '1 exist, 1 needed', observedGeneration: 1, reason: EnoughMembers,
    status: 'True', type: MembersPresent}
  - {lastTransitionTime: '2026-12-26T21:25:39Z', message: room for 1 member on 1 node, observedGeneration: 1, reason: RoomReserved,
    status: 'True', type: Reserved}
  - {lastTransitionTime: '2026-12-26T21:25:39Z', message: releasing 1 member onto 1 node, observedGeneration: 1, reason: Releasing,
    status: 'False', type: Scheduled}
  - {lastTransitionTime: '2026-12-26T21:25:39Z', message: 0 ready, observedGeneration: 1, reason: MembersNotReady, status: 'False',
    type: Ready}
  - {lastTransitionTime: '2026-12-26T21:25:39Z', message: '', observedGeneration: 1, reason: NoLoss, status: 'False', type: Degraded}
  members: {bound: 0, failed: 0, gated: 1, present: 1, ready: 0, succeeded: 0}
  message: releasing 1 member onto 1 node
  observedGeneration: 1
  phase: Waiting
  reservation:
  - nodes: n5
    requests: {nvidia.com/gpu: '8'}
---
kind: PodGroup
metadata: {name: running, namespace: NAMESPACE, uid: 9869251f-3480-4991-af33-b61d048fed63}
spec: {bindTimeoutSeconds: 120, maxRuntimeSeconds: 0, memberLossPolicy: Replace, minMember: 2, minRuntimeSeconds: 0, preemptible: true,
  queue: team, recoveryTimeoutSeconds: 300, revocable: false, scheduleTimeoutSeconds: 0, suspend: false, timeoutPolicy: Stop}
status:
  attempt: {newestMemberAt: '2026-12-26T21:25:37Z', number: 1, ranAt: '2026-12-26T21:25:38.248483Z', runningSince: '2026-12-26T21:25:38.248483Z',
    startedAt: '2026-12-26T21:25:37.746945Z'}
  conditions:
  - {lastTransitionTime: '2026-12-26T21:25:37Z', message: '2 exist, 2 needed', observedGeneration: 1, reason: EnoughMembers,
    status: 'True', type: MembersPresent}
  - {lastTransitionTime: '2026-12-26T21:25:37Z', message: room for 2 members on 2 nodes, observedGeneration: 1, reason: RoomReserved,
    status: 'True', type: Reserved}
  - {lastTransitionTime: '2026-12-26T21:25:38Z', message: the minimum was bound, observedGeneration: 1, reason: MinimumBound,
    status: 'True', type: Scheduled}
  - {lastTransitionTime: '2026-12-26T21:25:38Z', message: 2 ready, observedGeneration: 1, reason: MembersReady, status: 'True',
    type: Ready}
  - {lastTransitionTime: '2026-12-26T21:25:37Z', message: '', observedGeneration: 1, reason: NoLoss, status: 'False', type: Degraded}
  members: {bound: 2, failed: 0, gated: 0, present: 2, ready: 2, succeeded: 0}
  message: 2 of 2 members are bound
  observedGeneration: 1
  phase: Running
  reservation:
  - nodes: n1,n2
    requests: {nvidia.com/gpu: '8'}
---
kind: PodGroup
metadata: {name: suspended, namespace: NAMESPACE, uid: c108b400-e012-4e04-a73a-8c7311136827}
spec: {bindTimeoutSeconds: 120, maxRuntimeSeconds: 0, memberLossPolicy: Replace, minMember: 1, minRuntimeSeconds: 0, preemptible: true,
  queue: team, recoveryTimeoutSeconds: 300, revocable: false, scheduleTimeoutSeconds: 0, suspend: true, timeoutPolicy: Stop}
status:
  attempt:
    newestMemberAt: '2026-12-26T21:25:36Z'
    number: 1
    owners:
    - {apiVersion: batch/v1, kind: Job, name: suspended, uid: a20c7f44-cc3f-4899-940c-47044ff44f0b}
    ranAt: '2026-12-26T21:25:37.245040Z'
    startedAt: '2026-12-26T21:25:36.958859Z'
  conditions:
  - {lastTransitionTime: '2026-12-26T21:25:37Z', message: 0 of 1 members exist, observedGeneration: 1, reason: TooFewMembers,
    status: 'False', type: MembersPresent}
  - {lastTransitionTime: '2026-12-26T21:25:37Z', message: suspended by spec.suspend, observedGeneration: 1, reason: Suspended,
    status: 'False', type: Reserved}
  - {lastTransitionTime: '2026-12-26T21:25:37Z', message: suspended by spec.suspend, observedGeneration: 1, reason: Suspended,
    status: 'False', type: Scheduled}
  - {lastTransitionTime: '2026-12-26T21:25:37Z', message: 0 ready, observedGeneration: 1, reason: MembersNotReady, status: 'False',
    type: Ready}
  - {lastTransitionTime: '2026-12-26T21:25:36Z', message: '', observedGeneration: 1, reason: NoLoss, status: 'False', type: Degraded}
  members: {bound: 0, failed: 0, gated: 0, present: 0, ready: 0, succeeded: 0}
  message: suspended by spec.suspend
  observedGeneration: 1
  phase: Pending
---
kind: PodGroup
metadata: {name: waiting, namespace: NAMESPACE, uid: 765498a3-8d72-4a0a-8532-9043018c6759}
spec: {bindTimeoutSeconds: 120, maxRuntimeSeconds: 0, memberLossPolicy: Replace, minMember: 2, minRuntimeSeconds: 0, preemptible: true,
  queue: team, recoveryTimeoutSeconds: 300, revocable: false, scheduleTimeoutSeconds: 0, suspend: false, timeoutPolicy: Stop}
status:
  attempt: {newestMemberAt: '2026-12-26T21:25:39Z', number: 1, startedAt: '2026-12-26T21:25:39.554224Z', waitingSince: '2026-12-26T21:25:39.595448Z'}
  conditions:
  - {lastTransitionTime: '2026-12-26T21:25:39Z', message: '2 exist, 2 needed', observedGeneration: 1, reason: EnoughMembers,
    status: 'True', type: MembersPresent}
  - {lastTransitionTime: '2026-12-26T21:25:39Z', message: '0 of 2 members fit: 5 nodes lack nvidia.com/gpu (want 8, best free
      0); number 1 in the queue team', observedGeneration: 1, reason: NoRoom, status: 'False', type: Reserved}
  - {lastTransitionTime: '2026-12-26T21:25:39Z', message: '0 of 2 members fit: 5 nodes lack nvidia.com/gpu (want 8, best free
      0); number 1 in the queue team', observedGeneration: 1, reason: NoRoom, status: 'False', type: Scheduled}
  - {lastTransitionTime: '2026-12-26T21:25:39Z', message: 0 ready, observedGeneration: 1, reason: MembersNotReady, status: 'False',
    type: Ready}
  - {lastTransitionTime: '2026-12-26T21:25:39Z', message: '', observedGeneration: 1, reason: NoLoss, status: 'False', type: Degraded}
  members: {bound: 0, failed: 0, gated: 2, present: 2, ready: 0, succeeded: 0}
  message: '0 of 2 members fit: 5 nodes lack nvidia.com/gpu (want 8, best free 0); number 1 in the queue team'
  observedGeneration: 1
  phase: Waiting
  placeInLine: 1
