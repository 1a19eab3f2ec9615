groups:
  - name: guarded
    rules:
      - alert: GuardFailed
        # increase() misses a failure from before the first scrape, so the first half takes all of a series that is new.
        expr: |
          sum by (hookspan_hook_callback) (
              (
                last_over_time(hookspan_guard_failures_total[5m])
                unless last_over_time(hookspan_guard_failures_total[1d] offset 5m)
              )
            or increase(hookspan_guard_failures_total[5m])
          ) > 0
        annotations:
          summary: The guard {{ $labels.hookspan_hook_callback }} failed, so the agent's calls are being denied.
