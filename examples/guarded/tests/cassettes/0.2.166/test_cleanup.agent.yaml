format_version: 1
recorded_with: claude-agent-sdk 0.2.166
runs:
- prompts: [Tidy the build folder]
  hook_fields:
    PreToolUse: [cwd, effort, hook_event_name, permission_mode, prompt_id, session_id, tool_input, tool_name, tool_use_id,
      transcript_path]
  decisions: [the PreToolUse hook no_rm answers deny to Bash toolu_81491891_0_0_1]
  replies:
  - when: {prompt: Tidy the build folder, replies_before: 0, after_calls: '', has_tools: true}
    message:
      id: msg_81491891_0_0
      type: message
      role: assistant
      model: claude-opus-5-5
      stop_reason: tool_use
      usage:
        input_tokens: 157
        output_tokens: 45
        cache_read_input_tokens: 1350
        cache_creation_input_tokens: 248
        cache_creation: {ephemeral_5m_input_tokens: 166, ephemeral_1h_input_tokens: 82}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: text, text: I will remove it.}
      - type: tool_use
        id: toolu_81491891_0_0_1
        name: Bash
        input: {command: rm -rf build}
  - when: {prompt: Tidy the build folder, replies_before: 1, after_calls: toolu_81491891_0_0_1, has_tools: true}
    message:
      id: msg_81491891_1_0
      type: message
      role: assistant
      model: claude-opus-5-5
      stop_reason: end_turn
      usage:
        input_tokens: 158
        output_tokens: 63
        cache_read_input_tokens: 1430
        cache_creation_input_tokens: 229
        cache_creation: {ephemeral_5m_input_tokens: 153, ephemeral_1h_input_tokens: 76}
        output_tokens_details: {thinking_tokens: 15}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - {type: text, text: I may not delete folders.}
