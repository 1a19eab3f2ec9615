groups:
  - name: guarded
    rules:
      - alert: GuardFailed
        expr: sum by (hookspan_hook_callback) (increase(hookspan_guard_failures_total[5m])) > 0
        annotations:
          summary: The guard {{ $labels.hookspan_hook_callback }} failed, so the agent's calls are being denied.
