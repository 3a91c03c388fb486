# Prometheus rules. They take each pipeline to be one `job`.
groups:
  - name: laketail
    rules:
      - alert: LaketailDown
        expr: count by (job) (max_over_time(laketail_build_info[1d])) unless count by (job) (laketail_build_info)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No worker of {{ $labels.job }} answers. A worker exits once all its tables have stopped: read its log."

      - alert: LaketailTableStopped
        expr: max by (job, table) (laketail_table_state{state="stopped"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.table }} needs an operator. `laketail status` says why."

      - alert: LaketailTableUnowned
        expr: min by (job, table) (laketail_table_state{state="standby"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No worker reads {{ $labels.table }}. Give all workers the same tables."

      # A quiet table's checkpoint can be past retention, which is no danger if its next commit is sent promptly.
      - alert: LaketailHistoryAtRisk
        expr: |
          min by (job, table) (laketail_expiry_seconds) < 12 * 3600
          and max by (job, table) (laketail_lag_seconds) > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.table }} is behind, and cleanup may soon reach its checkpoint. Pause the cleanup."

      - alert: LaketailTableBlocked
        expr: max by (job, table) (laketail_table_state{state=~"waiting|retrying"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.table }} cannot reach a service that it needs. `laketail check` says which."

      # A load is as old as the commit that it loads, which says nothing about speed.
      - alert: LaketailLagging
        expr: |
          max by (job, table) (laketail_lag_seconds) > 600
          unless max by (job, table) (laketail_table_state{state="loading"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.table }} is {{ $value | humanizeDuration }} behind."

      - alert: LaketailLoadStalled
        expr: |
          max by (job, table) (laketail_table_state{state="loading"}) == 1
          unless sum by (job, table) (increase(laketail_events_total[10m])) > 0
          unless max by (job, table) (changes(laketail_load_progress_ratio[10m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The load of {{ $labels.table }} does not move. Check its storage, and restart the worker."

      # Slower than the others, for the causes that they miss, such as a pattern that cannot be listed.
      - alert: LaketailWorkerUnready
        expr: laketail_ready == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz says why."

      - alert: LaketailWorkersDisagree
        expr: max by (job) (laketail_workers_with_other_tables) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The workers of {{ $labels.job }} list different tables. Give them the same config."

      # The worker goes on with its old settings, so nothing else shows the mistake until a restart fails.
      - alert: LaketailConfigRefused
        expr: max by (job) (laketail_config_refused) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A worker of {{ $labels.job }} has refused its new config, and keeps the old one. Its log says why."

      - alert: LaketailDeadLetters
        expr: sum by (job, table) (increase(laketail_dead_letters_total[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Events of {{ $labels.table }} were too large to send. Raise the topic's limit, then reload."

      - alert: LaketailRepeatedKeys
        expr: sum by (job, table) (increase(laketail_repeated_keys_total[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "The key of {{ $labels.table }} is not unique, so consumers that upsert lose rows."
