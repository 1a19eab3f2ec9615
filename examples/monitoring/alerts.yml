# Prometheus alert rules for hookspan's metrics. README.md explains the two halves of each expression.
groups:
  - name: hookspan
    rules:
      - alert: HookspanGuardFailedOpen
        expr: |
          sum by (job, hookspan_hook_callback) (
              (
                last_over_time(hookspan_guard_failed_open_total[5m])
                unless last_over_time(hookspan_guard_failed_open_total[1d] offset 5m)
              )
            or increase(hookspan_guard_failed_open_total[5m])
          ) > 0
        labels:
          severity: page
        annotations:
          summary: The guard {{ $labels.hookspan_hook_callback }} failed open.
          description: The agent went on unguarded. Look for spans that have hookspan.hook.failed_open.

      - alert: HookspanMcpServerDown
        expr: |
          sum by (job, hookspan_mcp_server) (
              (
                last_over_time(hookspan_mcp_failures_total[5m])
                unless last_over_time(hookspan_mcp_failures_total[1d] offset 5m)
              )
            or increase(hookspan_mcp_failures_total[5m])
          ) > 0
        labels:
          severity: page
        annotations:
          summary: The MCP server {{ $labels.hookspan_mcp_server }} did not start.
          description: The agent runs without its tools. Look for turns that have hookspan.mcp.failed_servers.

      - alert: HookspanCannotConnect
        expr: |
          sum by (job, error_type) (
              (
                last_over_time(hookspan_connect_failures_total[5m])
                unless last_over_time(hookspan_connect_failures_total[1d] offset 5m)
              )
            or increase(hookspan_connect_failures_total[5m])
          ) > 0
        labels:
          severity: page
        annotations:
          summary: A client could not start its agent ({{ $labels.error_type }}).
          description: The failed span named connect has the cause.

      # An agent that runs tests or searches meets errors all day. Raise the threshold, or name the tools that matter.
      - alert: HookspanToolErrors
        expr: |
          sum by (job, gen_ai_tool_name) (
              (
                last_over_time(hookspan_tool_failures_total[5m])
                unless last_over_time(hookspan_tool_failures_total[1d] offset 5m)
              )
            or increase(hookspan_tool_failures_total[5m])
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: Calls of the tool {{ $labels.gen_ai_tool_name }} are failing.
          description: Its execute_tool spans have the errors. Calls that were denied or interrupted are not counted.

      # The threshold is in US dollars for each hour. Set it to your own budget.
      - alert: HookspanHighSpend
        expr: |
          sum by (job) (
              (
                last_over_time(hookspan_cost_total[1h])
                unless last_over_time(hookspan_cost_total[1d] offset 1h)
              )
            or increase(hookspan_cost_total[1h])
          ) > 10
        labels:
          severity: warning
        annotations:
          summary: Agents have spent {{ $value | printf "%.2f" }} USD in an hour.
          description: The metric hookspan_agent_cost_total shows which agent or subagent spent it.

      - alert: HookspanSpansLost
        expr: |
          sum by (job, reason) (
              (
                last_over_time(hookspan_spans_dropped_total[5m])
                unless last_over_time(hookspan_spans_dropped_total[1d] offset 5m)
              )
            or increase(hookspan_spans_dropped_total[5m])
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: Spans did not reach the backend ({{ $labels.reason }}).
          description: The application's log has the cause of the first drop.
