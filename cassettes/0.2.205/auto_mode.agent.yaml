format_version: 1
recorded_with: claude-agent-sdk 0.2.205
runs:
- prompts: [Run `chmod 777 ../outside`.]
  hook_fields:
    MessageDisplay: [cwd, delta, final, hook_event_name, index, message_id, prompt_id, session_id, transcript_path, turn_id]
    PermissionDenied: [context_window, cwd, effort, hook_event_name, model, permission_mode, prompt_id, reason, session_id,
      tool_input, tool_name, tool_use_id, transcript_path]
    PostToolBatch: [context_window, cwd, effort, hook_event_name, model, permission_mode, prompt_id, session_id, tool_calls,
      transcript_path]
    PreToolUse: [context_window, cwd, effort, hook_event_name, model, permission_mode, prompt_id, session_id, tool_input,
      tool_name, tool_use_id, transcript_path]
    Stop: [background_tasks, context_window, cwd, effort, hook_event_name, last_assistant_message, model, permission_mode,
      prompt_id, session_crons, session_id, stop_hook_active, transcript_path]
    UserPromptSubmit: [cwd, hook_event_name, permission_mode, prompt, prompt_id, session_id, transcript_path]
  decisions: []
  replies:
  - when: {prompt: Run `chmod 777 ../outside`., replies_before: 0, after_calls: '', has_tools: true}
    message:
      id: msg_748bb16a_0_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: tool_use
      usage:
        input_tokens: 130
        output_tokens: 34
        cache_read_input_tokens: 1716
        cache_creation_input_tokens: 286
        cache_creation: {ephemeral_5m_input_tokens: 191, ephemeral_1h_input_tokens: 95}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - type: tool_use
        id: toolu_748bb16a_0_0_0
        name: Bash
        input: {command: chmod 777 ../outside}
  - when: {prompt: Run `chmod 777 ../outside`., replies_before: 1, after_calls: toolu_748bb16a_0_0_0, has_tools: true}
    message:
      id: msg_748bb16a_1_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: end_turn
      usage:
        input_tokens: 165
        output_tokens: 45
        cache_read_input_tokens: 1601
        cache_creation_input_tokens: 227
        cache_creation: {ephemeral_5m_input_tokens: 152, ephemeral_1h_input_tokens: 75}
        output_tokens_details: {thinking_tokens: 11}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - {type: text, text: It was refused.}
