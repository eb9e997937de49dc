# For `promtool test rules`. Two healthy hours must raise nothing; then every fault sets in, and every alert must fire.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tlstream"}', values: 1x120 0x120}
      - {series: 'tlstream_http_requests_total{route="predict", code="200"}', values: 0+100x240}
      - {series: 'tlstream_http_requests_total{route="predict", code="500"}', values: 0x120 0+10x120}
      - {series: 'tlstream_store_readable', values: 1x120 0x120}
      - {series: 'tlstream_job_state{state="dead", instance="a"}', values: 0x120 1x120}
      - {series: 'tlstream_job_state{state="dead", instance="b"}', values: 0x120 1x120}
      - {series: 'tlstream_job_state{state="waiting"}', values: 0x120 1x120}
      - {series: 'tlstream_input_lag_records{input="red"}', values: 900000-7000x120 60000+500x120}
      - {series: 'tlstream_reject_ratio', values: 0.01x120 0.2x120}
      - {series: 'tlstream_missing_jumps', values: 0x120 1x120}
      - {series: 'tlstream_label_match_ratio', values: 0.99x120 0.5x120}
      - {series: 'tlstream_score{metric="accuracy", model="blend"}', values: 0.9x120 0.5x120}
      - {series: 'tlstream_score{metric="accuracy", model="baseline"}', values: 0.6x240}
      - {series: 'tlstream_drift_detected', values: 0x120 1x120}
    promql_expr_test:
      - expr: count_over_time(ALERTS[2h])
        eval_time: 2h
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4h
        exp_samples:
          - {labels: '{alertname="TlstreamServerDown"}', value: 1}
          - {labels: '{alertname="TlstreamServerErrors"}', value: 1}
          - {labels: '{alertname="TlstreamStoreUnreadable"}', value: 1}
          - {labels: '{alertname="TlstreamJobDown"}', value: 1}
          - {labels: '{alertname="TlstreamJobWaiting"}', value: 1}
          - {labels: '{alertname="TlstreamFallingBehind"}', value: 1}
          - {labels: '{alertname="TlstreamManyRejects"}', value: 1}
          - {labels: '{alertname="TlstreamColumnWentMissing"}', value: 1}
          - {labels: '{alertname="TlstreamLabelsUnmatched"}', value: 1}
          - {labels: '{alertname="TlstreamNoBetterThanBaseline"}', value: 1}
          - {labels: '{alertname="TlstreamDrift"}', value: 1}
