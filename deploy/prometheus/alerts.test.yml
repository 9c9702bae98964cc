# promtool test rules deploy/prometheus/alerts.test.yml

rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy cluster with one failover, short-lived node certificates and an old gap raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="state", instance="a"}', values: 1x69 0 1x30 }
      - { series: 'up{job="somebody-else", instance="z"}', values: 0x100 }
      - { series: 'drover_requests_refused_total{job="gateway", instance="g"}', values: 7x100 }
      - { series: 'drover_tls_expiry_timestamp_seconds{job="state", certificate="own"}', values: 9000000x100 }
      - { series: 'drover_tls_expiry_timestamp_seconds{job="client", certificate="own"}', values: 86400x100 }
      - { series: 'drover_tls_reload_failures_total{instance="a"}', values: 2x100 }
      - { series: 'drover_raft_is_leader{instance="a"}', values: 1x69 0x30 }
      - { series: 'drover_raft_is_leader{instance="b"}', values: 0x70 1x30 }
      - { series: 'drover_raft_term{instance="a"}', values: 40x69 42x30 }
      # A replica with a new disk begins at term 0.
      - { series: 'drover_raft_term{instance="c"}', values: 40x59 0 40x9 42x30 }
      - { series: 'drover_raft_follower_lag_entries{instance="a"}', values: 3x100 }
      - { series: 'drover_raft_fsync_seconds_bucket{instance="a", le="0.25"}', values: 0+100x100 }
      - { series: 'drover_raft_fsync_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x100 }
      - { series: 'drover_broker_queue_up{instance="a"}', values: 1x100 }
      - { series: 'drover_broker_feeding{instance="a"}', values: 1x100 }
      - { series: 'drover_broker_feeding{instance="b"}', values: 0x100 }
      - { series: 'drover_queue_oldest_age_seconds{state="ready"}', values: 1x100 }
      - { series: 'drover_queue_oldest_age_seconds{state="delayed"}', values: 0+60x100 }
      - { series: 'drover_scheduler_plans_total{result="settled"}', values: 0+100x100 }
      - { series: 'drover_scheduler_plans_total{result="stale"}', values: 0+10x100 }
      - { series: 'drover_unplaced_allocations{lack="memory"}', values: 0x60 5x20 0x20 }
      - { series: 'drover_fleet_nodes{status="ready"}', values: 9x100 }
      - { series: 'drover_fleet_nodes{status="down"}', values: 0x100 }
      - { series: 'drover_history_database_up{instance="h"}', values: 1x100 }
      - { series: 'drover_ledger_outbox_bytes{instance="a"}', values: 10x100 }
      - { series: 'drover_ledger_outbox_limit_bytes{instance="a"}', values: 100x100 }
      - { series: 'drover_history_rows_total{table="gaps"}', values: 1x100 }
      - { series: 'drover_history_rows_total{table="jobs"}', values: 0+5x100 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[35m])', eval_time: 100m, exp_samples: [] }

  - name: every alert fires on its fault
    interval: 1m
    input_series:
      - { series: 'up{job="broker", instance="b"}', values: 0x40 }
      - { series: 'drover_requests_refused_total{job="gateway", instance="g"}', values: 0+1x40 }
      - { series: 'drover_tls_expiry_timestamp_seconds{job="client", certificate="ca"}', values: 86400x40 }
      - { series: 'drover_tls_reload_failures_total{instance="a"}', values: 0x35 1x5 }
      - { series: 'drover_raft_is_leader{instance="a"}', values: 0x40 }
      - { series: 'drover_raft_term{instance="a"}', values: 3+1x40 }
      - { series: 'drover_raft_follower_lag_entries{instance="a"}', values: 5000x40 }
      - { series: 'drover_raft_fsync_seconds_bucket{instance="a", le="0.25"}', values: 0+90x40 }
      - { series: 'drover_raft_fsync_seconds_bucket{instance="a", le="1"}', values: 0+100x40 }
      - { series: 'drover_raft_fsync_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x40 }
      - { series: 'drover_broker_queue_up{instance="b"}', values: 0x40 }
      - { series: 'drover_broker_feeding{instance="a"}', values: 1x40 }
      - { series: 'drover_broker_feeding{instance="b"}', values: 1x40 }
      - { series: 'drover_queue_oldest_age_seconds{state="ready"}', values: 0+60x40 }
      - { series: 'drover_scheduler_plans_total{result="settled"}', values: 0+10x40 }
      - { series: 'drover_scheduler_plans_total{result="partial"}', values: 0+20x40 }
      - { series: 'drover_unplaced_allocations{lack="memory"}', values: 5x40 }
      - { series: 'drover_fleet_nodes{status="down"}', values: 2x40 }
      - { series: 'drover_history_database_up{instance="h"}', values: 0x40 }
      - { series: 'drover_ledger_outbox_bytes{instance="a"}', values: 80x40 }
      - { series: 'drover_ledger_outbox_limit_bytes{instance="a"}', values: 100x40 }
      - { series: 'drover_history_rows_total{table="gaps"}', values: 0x30 1x10 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="DroverProcessDown"}', value: 1 }
          - { labels: '{alertname="DroverOverloaded"}', value: 1 }
          - { labels: '{alertname="DroverCertificateExpiring"}', value: 1 }
          - { labels: '{alertname="DroverCertificateUnusable"}', value: 1 }
          - { labels: '{alertname="DroverNoLeader"}', value: 1 }
          - { labels: '{alertname="DroverFrequentElections"}', value: 1 }
          - { labels: '{alertname="DroverFollowerBehind"}', value: 1 }
          - { labels: '{alertname="DroverSlowDisk"}', value: 1 }
          - { labels: '{alertname="DroverQueueDown"}', value: 1 }
          - { labels: '{alertname="DroverQueueNotFed"}', value: 1 }
          - { labels: '{alertname="DroverQueueStalled"}', value: 1 }
          - { labels: '{alertname="DroverPlansRefused"}', value: 1 }
          - { labels: '{alertname="DroverWorkUnplaced"}', value: 1 }
          - { labels: '{alertname="DroverNodesDown"}', value: 1 }
          - { labels: '{alertname="DroverHistoryDatabaseDown"}', value: 1 }
          - { labels: '{alertname="DroverOutboxFilling"}', value: 1 }
          - { labels: '{alertname="DroverHistoryGap"}', value: 1 }
    alert_rule_test:
      - alertname: DroverOutboxFilling
        eval_time: 40m
        exp_alerts: [{ exp_labels: { severity: critical }, exp_annotations: { summary: The outbox is 80% full } }]

  - name: silence is not taken for health, nor a gap from before the first scrape for none
    interval: 1m
    input_series:
      - { series: 'drover_history_rows_total{table="gaps"}', values: 1x5 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="DroverNoLeader"}', value: 1 }
          - { labels: '{alertname="DroverQueueNotFed"}', value: 1 }
          - { labels: '{alertname="DroverHistoryGap"}', value: 1 }
