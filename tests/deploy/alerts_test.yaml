# For `promtool test rules`. Each case lists every alert that fires.
rule_files: [../../deploy/prometheus/alerts.yaml]
tests:
  - name: A healthy guard, where one replica is down and a rejected policy is long past
    interval: 1m
    input_series:
      - {series: 'up{job="watchman-guard", instance="a"}', values: 1x70}
      - {series: 'up{job="watchman-guard", instance="b"}', values: 0x70}
      - {series: 'watchman_decisions_total{outcome="allow", enforced="true"}', values: 0+1000x70}
      - {series: 'watchman_decisions_total{outcome="refuse", enforced="true"}', values: 0+50x70}
      - {series: 'watchman_decisions_total{outcome="error", enforced="true"}', values: 0+1x70}
      - {series: 'watchman_errors_total{kind="invalid_request"}', values: 0+10x70}
      - {series: 'watchman_guard_seconds_bucket{le="2.5"}', values: 0+1000x70}
      - {series: 'watchman_guard_seconds_bucket{le="+Inf"}', values: 0+1000x70}
      - {series: 'watchman_policy_reloads_total{result="rejected"}', values: 1x70}
      - {series: watchman_measurement_stale, values: 0x70}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 65m, exp_samples: []}

  - name: Everything goes wrong
    interval: 1m
    input_series:
      - {series: 'up{job="watchman-guard"}', values: 0x70}
      - {series: 'watchman_decisions_total{outcome="allow", enforced="true"}', values: 0+100x70}
      - {series: 'watchman_decisions_total{outcome="refuse", enforced="true"}', values: 0+50x70}
      - {series: 'watchman_decisions_total{outcome="error", enforced="false"}', values: 0+10x70}
      - {series: 'watchman_errors_total{kind="store_full"}', values: 0+5x70}
      - {series: 'watchman_errors_total{kind="overloaded"}', values: 0+5x70}
      - {series: 'watchman_guard_seconds_bucket{le="2.5"}', values: 0+100x70}
      - {series: 'watchman_guard_seconds_bucket{le="5"}', values: 0+160x70}
      - {series: 'watchman_guard_seconds_bucket{le="+Inf"}', values: 0+160x70}
      - {series: 'watchman_policy_reloads_total{result="rejected"}', values: _x60 1x10}
      - {series: watchman_measurement_stale, values: 1x70}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="WatchmanDown"}', value: 1}
          - {labels: '{alertname="WatchmanChecksFailing"}', value: 1}
          - {labels: '{alertname="WatchmanLettingThroughUnchecked"}', value: 1}
          - {labels: '{alertname="WatchmanStoreFull"}', value: 1}
          - {labels: '{alertname="WatchmanOverloaded"}', value: 1}
          - {labels: '{alertname="WatchmanRefusingMany"}', value: 1}
          - {labels: '{alertname="WatchmanSlow"}', value: 1}
          - {labels: '{alertname="WatchmanPolicyRejected"}', value: 1}
          - {labels: '{alertname="WatchmanMeasurementStale"}', value: 1}
