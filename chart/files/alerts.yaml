groups:
  - name: abreast
    rules:
      - alert: AbreastHasNoLeader
        expr: absent(abreast_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Abreast operator leads, so no gang starts. Run `kubectl abreast doctor`.
      - alert: AbreastSchedulerSilent
        expr: max(abreast_scheduler_silent) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The canary pod gets no answer from kube-scheduler, or can't be created, so nothing is released.
      - alert: AbreastGangsRolledBack
        expr: sum(increase(abreast_events_total{reason=~"BindTimeout|RolledBack|ReleaseRefused|RecoveryTimeout"}[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: Gangs keep being rolled back. Their events name the cause.
      - alert: AbreastRequestsFailing
        expr: sum(rate(abreast_api_requests_total{code=~"0|401|429|5.."}[5m])) / sum(rate(abreast_api_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of Abreast's requests to the API server fail.
      - alert: AbreastCycleSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(abreast_cycle_seconds_bucket[10m]))) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Planning is slow. The dashboard shows the time by plugin.
      - alert: AbreastOffersStale
        expr: sum by (pool) (abreast_reclaimed_stale_nodes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nodes offer no reclaimed capacity because their metrics or their agent's reports are stale.
      - alert: AbreastNodesQuarantined
        expr: sum by (scope) (abreast_quarantined_nodes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Gangs keep failing on some nodes. `kubectl abreast nodes` has the evidence.
