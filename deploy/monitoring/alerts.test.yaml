# Run with `promtool test rules alerts.test.yaml`. A sample is a minute.
rule_files: [alerts.yaml]
tests:
  - name: a standby takes over at once, and later both are gone
    interval: 1m
    input_series:
      - {series: 'roost_leader{job="roost", instance="a"}', values: 1x4 stale}
      - {series: 'roost_leader{job="roost", instance="b"}', values: 0x4 1x4 0x4 stale}
    alert_rule_test:
      - {alertname: RoostHasNoLeader, eval_time: 9m}
      - alertname: RoostHasNoLeader
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: roost, severity: critical}
            exp_annotations:
              summary: "No scheduler leads, or none can be scraped. Models keep serving, but nothing is placed or healed."
      - alertname: RoostHasNoLeader
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: roost, severity: critical}
            exp_annotations:
              summary: "No scheduler leads, or none can be scraped. Models keep serving, but nothing is placed or healed."

  - name: one takeover is fine, and a run of failed commits is not
    interval: 1m
    input_series:
      - {series: 'roost_state_rebuilds_total{job="roost"}', values: 1x4 2x14 3+1x9}
    alert_rule_test:
      - {alertname: RoostKeepsStartingOver, eval_time: 12m}
      - alertname: RoostKeepsStartingOver
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: roost, severity: critical}
            exp_annotations:
              summary: "The scheduler keeps reading its state again, as it does when commits fail. Its log says why."

  - name: commits turn slow
    interval: 1m
    input_series:
      - {series: 'roost_commit_seconds_bucket{job="roost", le="0.5"}', values: 0+100x19 1900x20}
      - {series: 'roost_commit_seconds_bucket{job="roost", le="1.0"}', values: 0+100x40}
      - {series: 'roost_commit_seconds_bucket{job="roost", le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: RoostCommitsAreSlow, eval_time: 19m}
      - alertname: RoostCommitsAreSlow
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: roost, severity: warning}
            exp_annotations:
              summary: "One commit in a hundred takes over half a second, and every call waits behind it."

  - name: a failure that heals is quiet, and one that lasts is not
    interval: 1m
    input_series:
      - {series: 'roost_models{job="roost", state="ModelFailed"}', values: 1x3 0x3 2x9}
    alert_rule_test:
      - {alertname: RoostModelsHaveFailed, eval_time: 3m}
      - {alertname: RoostModelsHaveFailed, eval_time: 10m}
      - alertname: RoostModelsHaveFailed
        eval_time: 14m
        exp_alerts:
          - exp_labels: {job: roost, severity: warning}
            exp_annotations:
              summary: "Failed models: 2. `roost explain model NAME` gives the error."

  - name: a model waits for memory, while a queue of jobs is normal
    interval: 1m
    input_series:
      - {series: 'roost_longest_wait_seconds{job="roost", kind="model", reason="LacksMemory"}', values: 0+60x20}
      - {series: 'roost_longest_wait_seconds{job="roost", kind="job", reason="LacksGpus"}', values: 9000+60x20}
    alert_rule_test:
      - {alertname: RoostModelsAreWaiting, eval_time: 14m}
      - alertname: RoostModelsAreWaiting
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: roost, reason: LacksMemory, severity: warning}
            exp_annotations:
              summary: "A model has lacked a copy for over 15 minutes: LacksMemory."

  - name: a replica restarts, and later two stay away
    interval: 1m
    input_series:
      - {series: 'roost_server_missing_replicas{job="roost", server="pool"}', values: 1x2 0x2 2x9}
    alert_rule_test:
      - {alertname: RoostReplicasAreMissing, eval_time: 2m}
      - alertname: RoostReplicasAreMissing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: roost, server: pool, severity: warning}
            exp_annotations:
              summary: "Server pool lacks 2 of its declared replicas."

  - name: a server fills up, while one with no replicas is not full
    interval: 1m
    input_series:
      - {series: 'roost_server_memory_booked_bytes{job="roost", server="pool"}', values: 80x39 95x39}
      - {series: 'roost_server_memory_bytes{job="roost", server="pool"}', values: 100x79}
      - {series: 'roost_server_memory_booked_bytes{job="roost", server="away"}', values: 0x79}
      - {series: 'roost_server_memory_bytes{job="roost", server="away"}', values: 0x79}
    alert_rule_test:
      - {alertname: RoostServerIsNearlyFull, eval_time: 39m}
      - alertname: RoostServerIsNearlyFull
        eval_time: 75m
        exp_alerts:
          - exp_labels: {job: roost, server: pool, severity: info}
            exp_annotations:
              summary: "Over 90% of the memory of server pool is booked. Models may have nowhere to fail over to."

  - name: a gateway falls behind and stays there
    interval: 1m
    input_series:
      - {series: 'roost_gateways{job="roost", state="stuck"}', values: 0x4 1x9}
      - {series: 'roost_gateways{job="roost", state="current"}', values: 2x4 1x9}
    alert_rule_test:
      - {alertname: RoostGatewayIsStuck, eval_time: 6m}
      - alertname: RoostGatewayIsStuck
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: roost, severity: critical}
            exp_annotations:
              summary: "A gateway is not taking up new routes, and may send requests to copies that have gone."

  - name: failures rise from 1% to 20%
    interval: 1m
    input_series:
      - {series: 'roost_requests_total{job="roost"}', values: 0+100x30}
      - {series: 'roost_failed_requests_total{job="roost"}', values: 0+1x14 34+20x15}
    alert_rule_test:
      - {alertname: RoostRequestsAreFailing, eval_time: 14m}
      - alertname: RoostRequestsAreFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: roost, severity: critical}
            exp_annotations:
              summary: "Over 5% of requests fail at the inference servers."

  - name: an agent reconnects quickly, and later does not
    interval: 1m
    input_series:
      - {series: 'roost_agent_connected{job="roost", instance="a"}', values: 0x1 1x3 0x9}
    alert_rule_test:
      - {alertname: RoostAgentIsCutOff, eval_time: 1m}
      - alertname: RoostAgentIsCutOff
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: roost, instance: a, severity: warning}
            exp_annotations:
              summary: "The agent at a runs, but has no scheduler or no inference server."
