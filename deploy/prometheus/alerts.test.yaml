rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: each alert fires on its trouble
    interval: 1m
    input_series:
      - series: brooklet_pipeline_state{pipeline="broken", state="failed", instance="a"}
        values: 1+0x30
      - series: brooklet_pipeline_state{pipeline="stuck", state="stalled", instance="a"}
        values: 1+0x30
      # It goes back and forth between the two.
      - series: brooklet_pipeline_state{pipeline="slow", state="starting", instance="a"}
        values: 1+0x20 0+0x9
      - series: brooklet_pipeline_state{pipeline="slow", state="restoring", instance="a"}
        values: 0+0x20 1+0x9
      - series: brooklet_lag_seconds{pipeline="busy", instance="a"}
        values: 600+0x30
      - series: brooklet_records_in_total{pipeline="busy", instance="a"}
        values: 0+100x30
      - series: brooklet_late_records_total{pipeline="busy", instance="a"}
        values: 0+2x30
      - series: brooklet_dead_letters_total{pipeline="busy", instance="a"}
        values: 0+0x28 1 1
      - series: brooklet_watermark_seconds{pipeline="busy", stage="in", instance="a"}
        values: 1000+0x30
      - series: brooklet_database_up{instance="a"}
        values: 0+0x30
      - series: up{job="brooklet", instance="a"}
        values: 0+0x30
    promql_expr_test:
      - expr: count by (alertname, pipeline) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="BrookletPipelineFailed", pipeline="broken"}', value: 1 }
          - { labels: '{alertname="BrookletPipelineStalled", pipeline="stuck"}', value: 1 }
          - { labels: '{alertname="BrookletPipelineNotStarting", pipeline="slow"}', value: 1 }
          - { labels: '{alertname="BrookletPipelineBehind", pipeline="busy"}', value: 1 }
          - { labels: '{alertname="BrookletWatermarkStuck", pipeline="busy"}', value: 1 }
          - { labels: '{alertname="BrookletDeadLetters", pipeline="busy"}', value: 1 }
          - { labels: '{alertname="BrookletLateRecords", pipeline="busy"}', value: 1 }
          - { labels: '{alertname="BrookletDatabaseDown"}', value: 1 }
          - { labels: '{alertname="BrookletNoNodes"}', value: 1 }
    alert_rule_test:
      - alertname: BrookletPipelineBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: { pipeline: busy, severity: warning }
            exp_annotations: { summary: busy is 10m 0s behind its input. }

  - name: a pause, a restart and the loss of one node raise nothing
    interval: 1m
    input_series:
      - series: brooklet_pipeline_state{pipeline="resting", state="paused", instance="a"}
        values: 1+0x30
      - series: brooklet_pipeline_state{pipeline="resting", state="failed", instance="a"}
        values: 0+0x30
      - series: brooklet_lag_seconds{pipeline="resting", instance="a"}
        values: 0+60x30
      - series: brooklet_records_in_total{pipeline="resting", instance="a"}
        values: 500+0x30
      - series: brooklet_watermark_seconds{pipeline="resting", stage="in", instance="a"}
        values: 1000+0x30
      - series: brooklet_records_in_total{pipeline="busy", instance="a"}
        values: 0+1000x25 0+1000x4
      - series: brooklet_late_records_total{pipeline="busy", instance="a"}
        values: 0+1x25 0+1x4
      - series: brooklet_dead_letters_total{pipeline="busy", instance="a"}
        values: 7+0x25 0+0x4
      - series: brooklet_watermark_seconds{pipeline="busy", stage="in", instance="a"}
        values: 1000+60x30
      - series: up{job="brooklet", instance="a"}
        values: 1+0x30
      - series: up{job="brooklet", instance="b"}
        values: 0+0x30
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples: []
