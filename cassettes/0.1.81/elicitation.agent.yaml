format_version: 1
recorded_with: claude-agent-sdk 0.1.81
runs:
- prompts: [Call the tool mcp__asking__ask.]
  hook_fields:
    Elicitation: [cwd, hook_event_name, mcp_server_name, message, mode, requested_schema, session_id, transcript_path]
    ElicitationResult: [action, cwd, hook_event_name, mcp_server_name, mode, session_id, transcript_path]
    Notification: [cwd, hook_event_name, message, notification_type, session_id, transcript_path]
    PostToolBatch: [cwd, effort, hook_event_name, permission_mode, session_id, tool_calls, transcript_path]
    PostToolUse: [cwd, duration_ms, effort, hook_event_name, permission_mode, session_id, tool_input, tool_name, tool_response,
      tool_use_id, transcript_path]
    PreToolUse: [cwd, effort, hook_event_name, permission_mode, session_id, tool_input, tool_name, tool_use_id, transcript_path]
    Stop: [cwd, effort, hook_event_name, last_assistant_message, permission_mode, session_id, stop_hook_active, transcript_path]
    UserPromptSubmit: [cwd, hook_event_name, permission_mode, prompt, session_id, transcript_path]
  decisions: []
  replies:
  - when: {prompt: Call the tool mcp__asking__ask., replies_before: 0, after_calls: '', has_tools: true}
    message:
      id: msg_a0def4f0_0_0
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: tool_use
      usage:
        input_tokens: 156
        output_tokens: 56
        cache_read_input_tokens: 1305
        cache_creation_input_tokens: 273
        cache_creation: {ephemeral_5m_input_tokens: 182, ephemeral_1h_input_tokens: 91}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - type: tool_use
        id: toolu_a0def4f0_0_0_0
        name: mcp__asking__ask
        input: {}
  - when: {prompt: Call the tool mcp__asking__ask., replies_before: 1, after_calls: toolu_a0def4f0_0_0_0, has_tools: true}
    message:
      id: msg_a0def4f0_1_0
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: end_turn
      usage:
        input_tokens: 148
        output_tokens: 84
        cache_read_input_tokens: 1731
        cache_creation_input_tokens: 250
        cache_creation: {ephemeral_5m_input_tokens: 167, ephemeral_1h_input_tokens: 83}
        output_tokens_details: {thinking_tokens: 21}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - {type: text, text: It thanked me.}
