# Alerts on the /metrics of `tlstream serve`, scraped as the job "tlstream" with the server's token.
# Every replica reports the same store, so the rules on the store drop the instance.
groups:
  - name: tlstream
    rules:
      - alert: TlstreamServerDown
        expr: up{job="tlstream"} == 0 or absent(up{job="tlstream"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: A server does not answer.}
      - alert: TlstreamServerErrors
        expr: >
          sum without (route, code) (rate(tlstream_http_requests_total{route=~"predict|infer", code=~"5.."}[5m]))
          / sum without (route, code) (rate(tlstream_http_requests_total{route=~"predict|infer"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Over 1% of predictions fail.}
      - alert: TlstreamStoreUnreadable
        expr: tlstream_store_readable == 0 or tlstream_serving_stale == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: A server cannot read the store's current version.}
      - alert: TlstreamJobDown
        expr: max without (instance, pod) (tlstream_job_state{state=~"dead|stopped"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: The job is not running. Start it before the topics' retention runs out.}
      - alert: TlstreamJobWaiting
        expr: max without (instance, pod) (tlstream_job_state{state="waiting"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The job is waiting for an input. `tlstream status` says why.}
      - alert: TlstreamFallingBehind
        expr: max without (instance, pod) (tlstream_input_lag_records > 1000 and deriv(tlstream_input_lag_records[10m]) > 0)
        for: 15m
        labels: {severity: warning}
        annotations: {summary: An input's lag keeps growing. Add workers and partitions.}
      - alert: TlstreamManyRejects
        expr: max without (instance, pod) (tlstream_reject_ratio) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Over 5% of records are rejected. `tlstream status` gives the reasons.}
      - alert: TlstreamColumnWentMissing
        expr: max without (instance, pod) (tlstream_missing_jumps) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: A column is suddenly missing. A producer may have renamed it.}
      - alert: TlstreamLabelsUnmatched
        expr: max without (instance, pod) (tlstream_label_match_ratio) < 0.8
        for: 1h
        labels: {severity: warning}
        annotations: {summary: Many labels find no row. Check their ids and waiting_mb.}
      - alert: TlstreamNoBetterThanBaseline
        expr: >
          max without (instance, pod, model) (
            tlstream_score{metric="accuracy", model="blend"} <= ignoring (model) tlstream_score{model="baseline"}
            or tlstream_score{metric="mean_error", model="blend"} >= ignoring (model) tlstream_score{model="baseline"})
        for: 1h
        labels: {severity: warning}
        annotations: {summary: The model scores no better than a constant answer. Pin a good version.}
      - alert: TlstreamDrift
        expr: max without (instance, pod) (tlstream_drift_detected) == 1
        for: 10m
        labels: {severity: info}
        annotations: {summary: The target has drifted. `tlstream ask` lists the rows most worth a label.}
