format_version: 1
recorded_with: claude-agent-sdk 0.2.205
runs:
- prompts: [Tidy up]
  hook_fields:
    PreToolUse: [context_window, cwd, effort, hook_event_name, model, permission_mode, prompt_id, session_id, tool_input,
      tool_name, tool_use_id, transcript_path]
  decisions: [the PreToolUse hook no_removal answers deny to Bash call_remove]
  replies:
  - when: {prompt: Tidy up, replies_before: 0, after_calls: '', has_tools: true}
    message:
      id: msg_2588c8bc_0_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: tool_use
      usage:
        input_tokens: 163
        output_tokens: 70
        cache_read_input_tokens: 1400
        cache_creation_input_tokens: 244
        cache_creation: {ephemeral_5m_input_tokens: 163, ephemeral_1h_input_tokens: 81}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - type: tool_use
        id: call_echo
        name: Bash
        input: {command: echo tidy}
  - when: {prompt: Tidy up, replies_before: 1, after_calls: call_echo, has_tools: true}
    message:
      id: msg_2588c8bc_1_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: tool_use
      usage:
        input_tokens: 197
        output_tokens: 82
        cache_read_input_tokens: 1960
        cache_creation_input_tokens: 256
        cache_creation: {ephemeral_5m_input_tokens: 171, ephemeral_1h_input_tokens: 85}
        output_tokens_details: {thinking_tokens: 20}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - type: tool_use
        id: call_remove
        name: Bash
        input: {command: rm -r build}
  - when: {prompt: Tidy up, replies_before: 2, after_calls: call_remove, has_tools: true}
    message:
      id: msg_2588c8bc_2_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: end_turn
      usage:
        input_tokens: 175
        output_tokens: 69
        cache_read_input_tokens: 1387
        cache_creation_input_tokens: 207
        cache_creation: {ephemeral_5m_input_tokens: 138, ephemeral_1h_input_tokens: 69}
        output_tokens_details: {thinking_tokens: 17}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - {type: text, text: It was refused.}
- prompts: [Thanks]
  hook_fields: {}
  decisions: []
  replies:
  - when: {prompt: Tidy up, replies_before: 3, after_calls: '', has_tools: true}
    message:
      id: msg_01493368_0_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: end_turn
      usage:
        input_tokens: 197
        output_tokens: 61
        cache_read_input_tokens: 1051
        cache_creation_input_tokens: 270
        cache_creation: {ephemeral_5m_input_tokens: 180, ephemeral_1h_input_tokens: 90}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: text, text: Any time.}
