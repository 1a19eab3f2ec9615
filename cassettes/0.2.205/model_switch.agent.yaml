format_version: 1
recorded_with: claude-agent-sdk 0.2.205
runs:
- prompts: [Say hello.]
  hook_fields:
    MessageDisplay: [cwd, delta, final, hook_event_name, index, message_id, prompt_id, session_id, transcript_path, turn_id]
    PostModelSwitch: [cache_ttl, context_tokens, cwd, estimated_cache_write_usd, from_model, hook_event_name, pricing, prompt_cache_warm,
      prompt_id, requested_model, session_id, source, to_model, transcript_path]
    PreModelSwitch: [cache_ttl, context_tokens, cwd, estimated_cache_write_usd, from_model, hook_event_name, pricing, prompt_cache_warm,
      prompt_id, requested_model, session_id, source, to_model, transcript_path]
    Stop: [background_tasks, context_window, cwd, effort, hook_event_name, last_assistant_message, model, permission_mode,
      prompt_id, session_crons, session_id, stop_hook_active, transcript_path]
    UserPromptSubmit: [cwd, hook_event_name, permission_mode, prompt, prompt_id, session_id, transcript_path]
  decisions: []
  replies:
  - when: {prompt: Hi, replies_before: 0, after_calls: '', has_tools: false}
    message:
      id: msg_00000000_0_0
      type: message
      role: assistant
      model: claude-sonnet-4-5
      stop_reason: end_turn
      stop_sequence: null
      usage:
        input_tokens: 128
        output_tokens: 75
        cache_read_input_tokens: 1139
        cache_creation_input_tokens: 239
        cache_creation: {ephemeral_5m_input_tokens: 160, ephemeral_1h_input_tokens: 79}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: text, text: Done.}
  - when: {prompt: Say hello., replies_before: 0, after_calls: '', has_tools: true}
    message:
      id: msg_3de806af_0_0
      type: message
      role: assistant
      model: claude-opus-5-6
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
