format_version: 1
recorded_with: claude-agent-sdk 0.2.205
runs:
- prompts: [Say hello., /compact, /clear]
  hook_fields:
    MessageDisplay: [cwd, delta, final, hook_event_name, index, message_id, prompt_id, session_id, transcript_path, turn_id]
    PostCompact: [compact_summary, cwd, hook_event_name, prompt_id, session_id, transcript_path, trigger]
    PreCompact: [custom_instructions, cwd, hook_event_name, prompt_id, session_id, transcript_path, trigger]
    SessionEnd: [cwd, hook_event_name, prompt_id, reason, session_id, transcript_path]
    SessionStart: [cwd, hook_event_name, model, prompt_id, session_id, source, transcript_path]
    Stop: [background_tasks, context_window, cwd, effort, hook_event_name, last_assistant_message, model, permission_mode,
      prompt_id, session_crons, session_id, stop_hook_active, transcript_path]
    SubagentStop: [agent_id, agent_transcript_path, agent_type, background_tasks, context_window, cwd, effort, hook_event_name,
      last_assistant_message, model, permission_mode, prompt_id, session_crons, session_id, stop_hook_active, transcript_path]
    UserPromptSubmit: [cwd, hook_event_name, permission_mode, prompt, prompt_id, session_id, transcript_path]
  decisions: []
  replies:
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
  - when: {prompt: Say hello., replies_before: 1, after_calls: '', has_tools: true}
    message:
      id: msg_3de806af_1_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: end_turn
      usage:
        input_tokens: 107
        output_tokens: 22
        cache_read_input_tokens: 1577
        cache_creation_input_tokens: 235
        cache_creation: {ephemeral_5m_input_tokens: 157, ephemeral_1h_input_tokens: 78}
        output_tokens_details: {thinking_tokens: 5}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - {type: text, text: <summary>We said hello.</summary>}
