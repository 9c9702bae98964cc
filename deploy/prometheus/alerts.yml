# Alerts for one region, with the job names of prometheus.yml. docs/metrics.md says what to do about each.
# "critical" means that work is not being placed or that records are being lost.

groups:
  - name: drover-processes
    rules:
      - alert: DroverProcessDown
        expr: up{job=~"state|broker|scheduler|gateway|history|client"} == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.job }} at {{ $labels.instance }} can't be scraped" }

      - alert: DroverOverloaded
        expr: sum by (job, instance) (increase(drover_requests_refused_total[5m])) > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.job }} at {{ $labels.instance }} refuses requests" }

      # Nodes renew their own certificates, which may be meant to last less than two weeks.
      - alert: DroverCertificateExpiring
        expr: >-
          (drover_tls_expiry_timestamp_seconds unless drover_tls_expiry_timestamp_seconds{job="client", certificate="own"})
          - time() < 14 * 86400
        labels: { severity: warning }
        annotations: { summary: "The {{ $labels.certificate }} certificate of {{ $labels.instance }} has under 14 days left" }

      - alert: DroverCertificateUnusable
        expr: increase(drover_tls_reload_failures_total[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} can't use its new TLS files" }

  - name: drover-state
    rules:
      - alert: DroverNoLeader
        expr: absent(drover_raft_is_leader == 1)
        for: 1m
        labels: { severity: critical }
        annotations: { summary: No replica leads }

      - alert: DroverFrequentElections
        expr: max(drover_raft_term) - max(drover_raft_term offset 30m) > 5
        labels: { severity: warning }
        annotations: { summary: There have been over five elections in half an hour }

      - alert: DroverFollowerBehind
        expr: drover_raft_follower_lag_entries > 1000
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "A follower of {{ $labels.instance }} is far behind" }

      - alert: DroverSlowDisk
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(drover_raft_fsync_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} takes over 250 ms to sync its log" }

  - name: drover-scheduling
    rules:
      - alert: DroverQueueDown
        expr: drover_broker_queue_up == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} can't reach Redis" }

      - alert: DroverQueueNotFed
        expr: (sum(drover_broker_feeding) or vector(0)) != 1
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $value }} brokers feed the queue, where one should" }

      - alert: DroverQueueStalled
        expr: max(drover_queue_oldest_age_seconds{state="ready"}) > 60
        for: 1m
        labels: { severity: critical }
        annotations: { summary: Work has waited over a minute for a scheduler }

      - alert: DroverPlansRefused
        expr: >-
          sum(rate(drover_scheduler_plans_total{result=~"partial|stale"}[5m]))
          / sum(rate(drover_scheduler_plans_total[5m])) > 0.5
        for: 15m
        labels: { severity: warning }
        annotations: { summary: The ledger refuses most plans }

      - alert: DroverWorkUnplaced
        expr: max by (lack) (drover_unplaced_allocations) > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "{{ $value }} allocations wait for {{ $labels.lack }}" }

      - alert: DroverNodesDown
        expr: max by (status) (drover_fleet_nodes{status=~"down|disconnected"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $value }} nodes are {{ $labels.status }}" }

  - name: drover-history
    rules:
      - alert: DroverHistoryDatabaseDown
        expr: drover_history_database_up == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} can't use its database" }

      - alert: DroverOutboxFilling
        expr: max(drover_ledger_outbox_bytes / drover_ledger_outbox_limit_bytes) > 0.5
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "The outbox is {{ $value | humanizePercentage }} full" }

      # The second half is a gap that a history service stored as it started, before its first scrape.
      - alert: DroverHistoryGap
        expr: >-
          increase(drover_history_rows_total{table="gaps"}[1h]) > 0
          or (drover_history_rows_total{table="gaps"} > 0 unless drover_history_rows_total offset 1h)
        labels: { severity: critical }
        annotations: { summary: History has lost records }
