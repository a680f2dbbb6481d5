groups:
  - name: watchman-guard
    rules:
      - alert: WatchmanDown
        expr: absent(up{job="watchman-guard"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of the guard answers a scrape.

      - alert: WatchmanChecksFailing
        expr: |
          sum(rate(watchman_decisions_total{outcome="error"}[5m])) / sum(rate(watchman_decisions_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of checks cannot run. Look at the store and the classifier.

      - alert: WatchmanLettingThroughUnchecked
        expr: sum(rate(watchman_decisions_total{outcome="error", enforced="false"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Checks are failing, and the policy lets those requests through.

      - alert: WatchmanStoreFull
        expr: sum(rate(watchman_errors_total{kind="store_full"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: New ids are turned away. Raise max_states or maxmemory, or erase a flood of states.

      - alert: WatchmanOverloaded
        expr: sum(rate(watchman_errors_total{kind="overloaded"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests are being shed. Add workers or replicas.

      - alert: WatchmanRefusingMany
        expr: |
          sum(rate(watchman_decisions_total{outcome="refuse"}[15m])) / sum(rate(watchman_decisions_total[15m])) > 0.2
          and sum(increase(watchman_decisions_total[15m])) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 20% of requests are refused. That is an attack, or a policy that is too strict.

      - alert: WatchmanSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(watchman_guard_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One check in a hundred takes over 2.5 seconds.

      - alert: WatchmanPolicyRejected
        # The series does not exist before the first rejection, and increase() cannot see it appear.
        expr: |
          increase(watchman_policy_reloads_total{result="rejected"}[15m]) > 0
          or (
            watchman_policy_reloads_total{result="rejected"}
            unless watchman_policy_reloads_total{result="rejected"} offset 15m
          )
        labels: {severity: warning}
        annotations:
          summary: A changed policy file is invalid, so the previous policy still runs. The log names the line.

      - alert: WatchmanMeasurementStale
        expr: max(watchman_measurement_stale) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The running policy has no measured error rates. Run `watchman-guard bench` on it.
