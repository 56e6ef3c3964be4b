# Prometheus rules for Roost. They take each scrape job to be one cluster: all its schedulers, or all its agents.
groups:
  - name: roost
    rules:
      - alert: RoostHasNoLeader
        expr: >-
          max by (job) (max_over_time(roost_leader[1d]) * 0) unless on (job) roost_leader == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No scheduler leads, or none can be scraped. Models keep serving, but nothing is placed or healed.

      - alert: RoostKeepsStartingOver
        expr: increase(roost_state_rebuilds_total[10m]) > 2
        labels: {severity: critical}
        annotations:
          summary: The scheduler keeps reading its state again, as it does when commits fail. Its log says why.

      - alert: RoostCommitsAreSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(roost_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One commit in a hundred takes over half a second, and every call waits behind it.

      - alert: RoostModelsHaveFailed
        expr: sum by (job) (roost_models{state="ModelFailed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Failed models: {{ $value }}. `roost explain model NAME` gives the error."

      - alert: RoostModelsAreWaiting
        expr: >-
          max by (job, reason) (roost_longest_wait_seconds{kind="model", reason!~"FailedToLoad|CanaryRejected"}) > 900
        labels: {severity: warning}
        annotations:
          summary: "A model has lacked a copy for over 15 minutes: {{ $labels.reason }}."

      - alert: RoostReplicasAreMissing
        expr: max by (job, server) (roost_server_missing_replicas) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Server {{ $labels.server }} lacks {{ $value }} of its declared replicas."

      - alert: RoostServerIsNearlyFull
        expr: max by (job, server) (roost_server_memory_booked_bytes / roost_server_memory_bytes) > 0.9
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Over 90% of the memory of server {{ $labels.server }} is booked. Models may have nowhere to fail over to."

      - alert: RoostGatewayIsStuck
        expr: sum by (job) (roost_gateways{state="stuck"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A gateway is not taking up new routes, and may send requests to copies that have gone.

      - alert: RoostRequestsAreFailing
        expr: >-
          sum by (job) (rate(roost_failed_requests_total[5m])) / sum by (job) (rate(roost_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of requests fail at the inference servers.

      - alert: RoostAgentIsCutOff
        expr: roost_agent_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} runs, but has no scheduler or no inference server."
