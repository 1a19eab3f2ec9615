format_version: 1
recorded_with: claude-agent-sdk 0.1.81
runs:
- prompts: [Run `touch made.txt`.]
  hook_fields:
    PermissionRequest: [cwd, effort, hook_event_name, permission_mode, permission_suggestions, session_id, tool_input, tool_name,
      transcript_path]
    PostToolBatch: [cwd, effort, hook_event_name, permission_mode, session_id, tool_calls, transcript_path]
    PostToolUse: [cwd, duration_ms, effort, hook_event_name, permission_mode, session_id, tool_input, tool_name, tool_response,
      tool_use_id, transcript_path]
    PreToolUse: [cwd, effort, hook_event_name, permission_mode, session_id, tool_input, tool_name, tool_use_id, transcript_path]
    Stop: [cwd, effort, hook_event_name, last_assistant_message, permission_mode, session_id, stop_hook_active, transcript_path]
    UserPromptSubmit: [cwd, hook_event_name, permission_mode, prompt, session_id, transcript_path]
  decisions: [the can_use_tool hook can_use_tool answers allow to Bash toolu_d08b2fdb_0_0_0]
  replies:
  - when: {prompt: Run `touch made.txt`., replies_before: 0, after_calls: '', has_tools: true}
    message:
      id: msg_d08b2fdb_0_0
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: tool_use
      usage:
        input_tokens: 168
        output_tokens: 59
        cache_read_input_tokens: 1084
        cache_creation_input_tokens: 284
        cache_creation: {ephemeral_5m_input_tokens: 190, ephemeral_1h_input_tokens: 94}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - type: tool_use
        id: toolu_d08b2fdb_0_0_0
        name: Bash
        input: {command: touch made.txt}
  - when: {prompt: Run `touch made.txt`., replies_before: 1, after_calls: toolu_d08b2fdb_0_0_0, has_tools: true}
    message:
      id: msg_d08b2fdb_1_0
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: end_turn
      usage:
        input_tokens: 144
        output_tokens: 29
        cache_read_input_tokens: 1148
        cache_creation_input_tokens: 223
        cache_creation: {ephemeral_5m_input_tokens: 149, ephemeral_1h_input_tokens: 74}
        output_tokens_details: {thinking_tokens: 7}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - {type: text, text: Made.}
