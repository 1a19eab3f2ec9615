format_version: 1
recorded_with: claude-agent-sdk 0.1.81
runs:
- prompts: [Say hello.]
  hook_fields:
    Stop: [cwd, effort, hook_event_name, last_assistant_message, permission_mode, session_id, stop_hook_active, transcript_path]
    UserPromptSubmit: [cwd, hook_event_name, permission_mode, prompt, session_id, transcript_path]
  decisions: []
  replies:
  - when: {prompt: Say hello., replies_before: 0, after_calls: '', has_tools: true}
    message:
      id: msg_3de806af_0_0
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: end_turn
      usage:
        input_tokens: 163
        output_tokens: 84
        cache_read_input_tokens: 1111
        cache_creation_input_tokens: 286
        cache_creation: {ephemeral_5m_input_tokens: 191, ephemeral_1h_input_tokens: 95}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: text, text: Hello.}
