format_version: 1
recorded_with: claude-agent-sdk 0.2.205
runs:
- prompts: ['Write ''one'' to notes.txt, read it back, then run `pwd; exit 7`.']
  hook_fields:
    MessageDisplay: [cwd, delta, final, hook_event_name, index, message_id, prompt_id, session_id, transcript_path, turn_id]
    PostToolBatch: [context_window, cwd, effort, hook_event_name, model, permission_mode, prompt_id, session_id, tool_calls,
      transcript_path]
    PostToolUse: [context_window, cwd, duration_ms, effort, hook_event_name, model, permission_mode, prompt_id, session_id,
      tool_input, tool_name, tool_response, tool_use_id, transcript_path]
    PostToolUseFailure: [context_window, cwd, duration_ms, effort, error, hook_event_name, is_interrupt, model, permission_mode,
      prompt_id, session_id, tool_input, tool_name, tool_use_id, transcript_path]
    PreToolUse: [context_window, cwd, effort, hook_event_name, model, permission_mode, prompt_id, session_id, tool_input,
      tool_name, tool_use_id, transcript_path]
    Stop: [background_tasks, context_window, cwd, effort, hook_event_name, last_assistant_message, model, permission_mode,
      prompt_id, session_crons, session_id, stop_hook_active, transcript_path]
    UserPromptSubmit: [cwd, hook_event_name, permission_mode, prompt, prompt_id, session_id, transcript_path]
  decisions: []
  replies:
  - when: {prompt: 'Write ''one'' to notes.txt, read it back, then run `pwd; exit 7`.', replies_before: 0, after_calls: '',
      has_tools: true}
    message:
      id: msg_82015c57_0_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: tool_use
      usage:
        input_tokens: 111
        output_tokens: 81
        cache_read_input_tokens: 1624
        cache_creation_input_tokens: 265
        cache_creation: {ephemeral_5m_input_tokens: 177, ephemeral_1h_input_tokens: 88}
        output_tokens_details: {thinking_tokens: 20}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: Three steps., signature: scripted}
      - type: tool_use
        id: toolu_82015c57_0_0_1
        name: Write
        input: {file_path: <workspace>/notes.txt, content: one}
  - when: {prompt: 'Write ''one'' to notes.txt, read it back, then run `pwd; exit 7`.', replies_before: 1, after_calls: toolu_82015c57_0_0_1,
      has_tools: true}
    message:
      id: msg_82015c57_1_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: tool_use
      usage:
        input_tokens: 107
        output_tokens: 47
        cache_read_input_tokens: 1084
        cache_creation_input_tokens: 237
        cache_creation: {ephemeral_5m_input_tokens: 158, ephemeral_1h_input_tokens: 79}
        output_tokens_details: {thinking_tokens: 11}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - type: tool_use
        id: toolu_82015c57_1_0_0
        name: Read
        input: {file_path: <workspace>/notes.txt}
  - when: {prompt: 'Write ''one'' to notes.txt, read it back, then run `pwd; exit 7`.', replies_before: 2, after_calls: toolu_82015c57_1_0_0,
      has_tools: true}
    message:
      id: msg_82015c57_2_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: tool_use
      usage:
        input_tokens: 173
        output_tokens: 56
        cache_read_input_tokens: 1951
        cache_creation_input_tokens: 253
        cache_creation: {ephemeral_5m_input_tokens: 169, ephemeral_1h_input_tokens: 84}
        output_tokens_details: {thinking_tokens: 14}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - type: tool_use
        id: toolu_82015c57_2_0_0
        name: Bash
        input: {command: pwd; exit 7}
  - when: {prompt: 'Write ''one'' to notes.txt, read it back, then run `pwd; exit 7`.', replies_before: 3, after_calls: toolu_82015c57_2_0_0,
      has_tools: true}
    message:
      id: msg_82015c57_3_0
      type: message
      role: assistant
      model: claude-opus-5-6
      stop_reason: end_turn
      usage:
        input_tokens: 130
        output_tokens: 30
        cache_read_input_tokens: 1113
        cache_creation_input_tokens: 250
        cache_creation: {ephemeral_5m_input_tokens: 167, ephemeral_1h_input_tokens: 83}
        output_tokens_details: {thinking_tokens: 7}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - {type: text, text: The command failed with 7.}
