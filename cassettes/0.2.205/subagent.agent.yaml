format_version: 1
recorded_with: claude-agent-sdk 0.2.205
runs:
- prompts: [Have a foreground subagent say hello from the shell.]
  hook_fields:
    MessageDisplay: [cwd, delta, final, hook_event_name, index, message_id, prompt_id, session_id, transcript_path, turn_id]
    PostToolBatch: [agent_id, agent_type, context_window, cwd, effort, hook_event_name, model, permission_mode, prompt_id,
      session_id, tool_calls, transcript_path]
    PostToolUse: [agent_id, agent_type, context_window, cwd, duration_ms, effort, hook_event_name, model, permission_mode,
      prompt_id, session_id, tool_input, tool_name, tool_response, tool_use_id, transcript_path]
    PreToolUse: [agent_id, agent_type, context_window, cwd, effort, hook_event_name, model, permission_mode, prompt_id, session_id,
      tool_input, tool_name, tool_use_id, transcript_path]
    Stop: [background_tasks, context_window, cwd, effort, hook_event_name, last_assistant_message, model, permission_mode,
      prompt_id, session_crons, session_id, stop_hook_active, transcript_path]
    SubagentStart: [agent_id, agent_type, cwd, hook_event_name, prompt_id, session_id, transcript_path]
    SubagentStop: [agent_id, agent_transcript_path, agent_type, background_tasks, context_window, cwd, effort, hook_event_name,
      last_assistant_message, model, permission_mode, prompt_id, session_crons, session_id, stop_hook_active, transcript_path]
    UserPromptSubmit: [cwd, hook_event_name, permission_mode, prompt, prompt_id, session_id, transcript_path]
  decisions: []
  replies:
  - when: {prompt: Have a foreground subagent say hello from the shell., replies_before: 0, after_calls: '', has_tools: true}
    message:
      id: msg_35cb188f_0_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: tool_use
      usage:
        input_tokens: 195
        output_tokens: 38
        cache_read_input_tokens: 1471
        cache_creation_input_tokens: 275
        cache_creation: {ephemeral_5m_input_tokens: 184, ephemeral_1h_input_tokens: 91}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - type: tool_use
        id: toolu_35cb188f_0_0_0
        name: Agent
        input: {description: help, prompt: Run `echo hello`., subagent_type: general-purpose, run_in_background: false}
  - when: {prompt: Have a foreground subagent say hello from the shell., replies_before: 1, after_calls: toolu_35cb188f_0_0_0,
      has_tools: true}
    message:
      id: msg_35cb188f_1_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: end_turn
      usage:
        input_tokens: 180
        output_tokens: 22
        cache_read_input_tokens: 1006
        cache_creation_input_tokens: 209
        cache_creation: {ephemeral_5m_input_tokens: 140, ephemeral_1h_input_tokens: 69}
        output_tokens_details: {thinking_tokens: 5}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - {type: text, text: It said hello.}
  - when: {prompt: Run `echo hello`., replies_before: 0, after_calls: '', has_tools: true}
    message:
      id: msg_68882b83_0_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: tool_use
      usage:
        input_tokens: 155
        output_tokens: 33
        cache_read_input_tokens: 1137
        cache_creation_input_tokens: 268
        cache_creation: {ephemeral_5m_input_tokens: 179, ephemeral_1h_input_tokens: 89}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - type: tool_use
        id: toolu_68882b83_0_0_0
        name: Bash
        input: {command: echo hello}
  - when: {prompt: Run `echo hello`., replies_before: 1, after_calls: toolu_68882b83_0_0_0, has_tools: true}
    message:
      id: msg_68882b83_1_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: end_turn
      usage:
        input_tokens: 115
        output_tokens: 67
        cache_read_input_tokens: 1839
        cache_creation_input_tokens: 249
        cache_creation: {ephemeral_5m_input_tokens: 166, ephemeral_1h_input_tokens: 83}
        output_tokens_details: {thinking_tokens: 16}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - {type: text, text: Hello.}
