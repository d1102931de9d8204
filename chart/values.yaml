image:
  repository: abreast  # where the image was pushed, without its tag
  tag: ""              # empty: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []      # names of Secrets

replicas: 2
resources:
  requests: {cpu: 200m, memory: 256Mi}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
env: []                # such as OTEL_EXPORTER_OTLP_ENDPOINT

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# What adds the gate to new members: webhook, policy (a MutatingAdmissionPolicy) or none (their own templates).
gate: webhook
webhook:
  certificates: self   # or cert-manager
  port: 10250
  url: ""              # such as https://10.0.0.7:10250, for an operator that runs outside the cluster

# A ValidatingAdmissionPolicy that keeps tenants from removing the gate or changing a pod's group.
tenantPolicy: true

# Other schedulers whose gangs Abreast runs: coscheduling, volcano, godel, pfnet, kueue, katalyst.
adapters: []
adapterCrds: false     # also install minimal CRDs for them, where their own are gone

serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false       # a PrometheusRule
  labels: {}

# The operator's configuration, of which the values above set adapters and most of webhook. See docs/reference.md.
config: {}
