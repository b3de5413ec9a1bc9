# Example alerts. Set the thresholds to suit your pipelines. Nodes are scraped as the job "brooklet".
groups:
  - name: brooklet
    rules:
      - alert: BrookletPipelineFailed
        expr: max by (pipeline) (brooklet_pipeline_state{state="failed"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} has failed; brooklet status gives the cause."

      - alert: BrookletPipelineStalled
        expr: max by (pipeline) (brooklet_pipeline_state{state="stalled"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} has work and commits nothing; brooklet status gives its last error."

      - alert: BrookletPipelineNotStarting
        expr: max by (pipeline) (brooklet_pipeline_state{state=~"starting|restoring|moving"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} has been starting, restoring or moving for 15 minutes."

      - alert: BrookletPipelineBehind
        expr: |
          max by (pipeline) (brooklet_lag_seconds) > 300
          unless on (pipeline) brooklet_pipeline_state{state=~"paused|failed"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind its input."

      - alert: BrookletWatermarkStuck
        expr: |
          max by (pipeline, stage) (delta(brooklet_watermark_seconds[10m]) == 0)
          and on (pipeline) sum by (pipeline) (rate(brooklet_records_in_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} reads records, but time stands still in {{ $labels.stage }}."

      - alert: BrookletDeadLetters
        expr: sum by (pipeline) (increase(brooklet_dead_letters_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} is writing dead letters."

      - alert: BrookletLateRecords
        expr: |
          sum by (pipeline) (rate(brooklet_late_records_total[10m]))
            / sum by (pipeline) (rate(brooklet_records_in_total[10m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of the records of {{ $labels.pipeline }} are late; its grace may be too short."

      - alert: BrookletDatabaseDown
        expr: brooklet_database_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach its database; pipelines run, but cannot be changed."

      - alert: BrookletKafkaDown
        expr: brooklet_kafka_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach Kafka, so its pipelines' lag is unknown."

      - alert: BrookletNoNodes
        expr: absent(up{job="brooklet"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Brooklet node answers.
