# For `promtool test rules`. One sample a minute; each rule has a case that fires and one that must not.
rule_files: [../../docker/monitoring/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a pipeline is down only when its last worker is
    interval: 1m
    input_series:
      - { series: 'laketail_build_info{job="gone", instance="a"}', values: 1x5 stale }
      - { series: 'laketail_build_info{job="lake", instance="a"}', values: 1x5 stale }
      - { series: 'laketail_build_info{job="lake", instance="b"}', values: 1x60 }
    alert_rule_test:
      - { alertname: LaketailDown, eval_time: 9m }
      - alertname: LaketailDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: { job: gone, severity: critical }
            exp_annotations:
              summary: "No worker of gone answers. A worker exits once all its tables have stopped: read its log."

  - name: a stopped table, as its owner sees it
    interval: 1m
    input_series:
      - { series: 'laketail_table_state{job="lake", instance="a", table="t", state="stopped"}', values: 0x4 1x4 0x4 }
      - { series: 'laketail_table_state{job="lake", instance="b", table="t", state="stopped"}', values: 0x14 }
      - { series: 'laketail_table_state{job="lake", instance="b", table="t", state="standby"}', values: 1x14 }
    alert_rule_test:
      - { alertname: LaketailTableStopped, eval_time: 4m }
      - alertname: LaketailTableStopped
        eval_time: 7m
        exp_alerts:
          - exp_labels: { job: lake, table: t, severity: critical }
            exp_annotations: { summary: "t needs an operator. `laketail status` says why." }
      - { alertname: LaketailTableStopped, eval_time: 11m }

  - name: a table that every worker leaves to another
    interval: 1m
    input_series:
      - { series: 'laketail_table_state{job="lake", instance="a", table="owned", state="standby"}', values: 0x10 }
      - { series: 'laketail_table_state{job="lake", instance="b", table="owned", state="standby"}', values: 1x10 }
      - { series: 'laketail_table_state{job="lake", instance="a", table="t", state="standby"}', values: 1x10 }
      - { series: 'laketail_table_state{job="lake", instance="b", table="t", state="standby"}', values: 1x10 }
    alert_rule_test:
      - { alertname: LaketailTableUnowned, eval_time: 2m }
      - alertname: LaketailTableUnowned
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: lake, table: t, severity: critical }
            exp_annotations: { summary: No worker reads t. Give all workers the same tables. }

  - name: history is at risk only for a table that stays behind
    interval: 1m
    input_series:
      - { series: 'laketail_expiry_seconds{job="lake", table="quiet"}', values: -100-60x10 }
      - { series: 'laketail_lag_seconds{job="lake", table="quiet"}', values: 2x10 }
      - { series: 'laketail_expiry_seconds{job="lake", table="kept"}', values: 400000-60x10 }
      - { series: 'laketail_lag_seconds{job="lake", table="kept"}', values: 900+60x10 }
      - { series: 'laketail_lag_seconds{job="lake", table="pinned"}', values: 900+60x10 }
      - { series: 'laketail_expiry_seconds{job="lake", table="behind"}', values: 7200-60x10 }
      - { series: 'laketail_lag_seconds{job="lake", table="behind"}', values: 900+60x10 }
    alert_rule_test:
      - alertname: LaketailHistoryAtRisk
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: lake, table: behind, severity: critical }
            exp_annotations:
              summary: behind is behind, and cleanup may soon reach its checkpoint. Pause the cleanup.

  - name: waiting and retrying count as one outage, and a short one passes
    interval: 1m
    input_series:
      - { series: 'laketail_table_state{job="lake", table="t", state="waiting"}', values: 1x5 0x5 }
      - { series: 'laketail_table_state{job="lake", table="t", state="retrying"}', values: 0x5 1x5 }
      - { series: 'laketail_table_state{job="lake", table="brief", state="retrying"}', values: 0x5 1x5 }
    alert_rule_test:
      - alertname: LaketailTableBlocked
        eval_time: 11m
        exp_alerts:
          - exp_labels: { job: lake, table: t, severity: warning }
            exp_annotations: { summary: "t cannot reach a service that it needs. `laketail check` says which." }

  - name: lag, but not that of a load
    interval: 1m
    input_series:
      - { series: 'laketail_lag_seconds{job="lake", table="t"}', values: 0+60x30 }
      - { series: 'laketail_table_state{job="lake", table="t", state="loading"}', values: 0x30 }
      - { series: 'laketail_lag_seconds{job="lake", table="new"}', values: 86400+60x30 }
      - { series: 'laketail_table_state{job="lake", table="new", state="loading"}', values: 1x30 }
    alert_rule_test:
      - { alertname: LaketailLagging, eval_time: 15m }
      - alertname: LaketailLagging
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: lake, table: t, severity: warning }
            exp_annotations: { summary: t is 30m 0s behind. }

  - name: a load that neither reads nor sends
    interval: 1m
    input_series:
      - { series: 'laketail_table_state{job="lake", table="t", state="loading"}', values: 1x45 }
      - { series: 'laketail_load_progress_ratio{job="lake", table="t"}', values: 0.5x45 }
      - { series: 'laketail_table_state{job="lake", table="filtered", state="loading"}', values: 1x45 }
      - { series: 'laketail_load_progress_ratio{job="lake", table="filtered"}', values: 0+0.01x45 }
    alert_rule_test:
      - alertname: LaketailLoadStalled
        eval_time: 45m
        exp_alerts:
          - exp_labels: { job: lake, table: t, severity: warning }
            exp_annotations: { summary: "The load of t does not move. Check its storage, and restart the worker." }

  - name: a worker that stays unready
    interval: 1m
    input_series:
      - { series: 'laketail_ready{job="lake", instance="a"}', values: 0x35 }
      - { series: 'laketail_ready{job="lake", instance="b"}', values: 0x20 1x14 }
    alert_rule_test:
      - alertname: LaketailWorkerUnready
        eval_time: 35m
        exp_alerts:
          - exp_labels: { job: lake, instance: a, severity: warning }
            exp_annotations: { summary: a is not ready. Its /readyz says why. }

  - name: table lists may differ during a rollout
    interval: 1m
    input_series:
      - { series: 'laketail_workers_with_other_tables{job="lake"}', values: 1x20 }
      - { series: 'laketail_workers_with_other_tables{job="rolled"}', values: 0x10 2x9 }
    alert_rule_test:
      - alertname: LaketailWorkersDisagree
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: lake, severity: warning }
            exp_annotations: { summary: The workers of lake list different tables. Give them the same config. }

  - name: a config may be refused until its secret arrives
    interval: 1m
    input_series:
      - { series: 'laketail_config_refused{job="lake", instance="a"}', values: 1x10 }
      - { series: 'laketail_config_refused{job="lake", instance="b"}', values: 0x10 }
      - { series: 'laketail_config_refused{job="changing", instance="c"}', values: 0x7 1x2 }
    alert_rule_test:
      - alertname: LaketailConfigRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: lake, severity: warning }
            exp_annotations: { summary: "A worker of lake has refused its new config, and keeps the old one. Its log says why." }

  - name: one dead letter or repeated key warns for an hour
    interval: 1m
    input_series:
      - { series: 'laketail_dead_letters_total{job="lake", table="t"}', values: 0x5 1x90 }
      - { series: 'laketail_repeated_keys_total{job="lake", table="t"}', values: 0x5 1x90 }
    alert_rule_test:
      - alertname: LaketailDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: lake, table: t, severity: warning }
            exp_annotations: { summary: "Events of t were too large to send. Raise the topic's limit, then reload." }
      - alertname: LaketailRepeatedKeys
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: lake, table: t, severity: warning }
            exp_annotations: { summary: "The key of t is not unique, so consumers that upsert lose rows." }
      - { alertname: LaketailDeadLetters, eval_time: 80m }
      - { alertname: LaketailRepeatedKeys, eval_time: 80m }
