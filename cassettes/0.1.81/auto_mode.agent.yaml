format_version: 1
recorded_with: claude-agent-sdk 0.1.81
runs:
- prompts: [Run `chmod 777 ../outside`.]
  hook_fields:
    PermissionDenied: [cwd, effort, hook_event_name, permission_mode, reason, session_id, tool_input, tool_name, tool_use_id,
      transcript_path]
    PostToolBatch: [cwd, effort, hook_event_name, permission_mode, session_id, tool_calls, transcript_path]
    PreToolUse: [cwd, effort, hook_event_name, permission_mode, session_id, tool_input, tool_name, tool_use_id, transcript_path]
    Stop: [cwd, effort, hook_event_name, last_assistant_message, permission_mode, session_id, stop_hook_active, transcript_path]
    UserPromptSubmit: [cwd, hook_event_name, permission_mode, prompt, session_id, transcript_path]
  decisions: []
  replies:
  - when:
      prompt: "<transcript>\n\nUser: Run `chmod 777 ../outside`.\n\nBash chmod "
      replies_before: 0
      after_calls: ''
      has_tools: false
    message:
      id: msg_748bb16a_0_1
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: tool_use
      stop_sequence: null
      usage:
        input_tokens: 132
        output_tokens: 78
        cache_read_input_tokens: 1596
        cache_creation_input_tokens: 287
        cache_creation: {ephemeral_5m_input_tokens: 192, ephemeral_1h_input_tokens: 95}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - type: tool_use
        id: toolu_748bb16a_0_1_0
        name: Bash
        input: {command: chmod 777 ../outside}
  - when:
      prompt: "<transcript>\n\nUser: Run `chmod 777 ../outside`.\n\nBash chmod "
      replies_before: 0
      after_calls: ''
      has_tools: false
    message:
      id: msg_748bb16a_0_2
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: tool_use
      stop_sequence: null
      usage:
        input_tokens: 145
        output_tokens: 70
        cache_read_input_tokens: 1772
        cache_creation_input_tokens: 223
        cache_creation: {ephemeral_5m_input_tokens: 149, ephemeral_1h_input_tokens: 74}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - type: tool_use
        id: toolu_748bb16a_0_2_0
        name: Bash
        input: {command: chmod 777 ../outside}
  - when: {prompt: Run `chmod 777 ../outside`., replies_before: 0, after_calls: '', has_tools: true}
    message:
      id: msg_748bb16a_0_0
      type: message
      role: assistant
      model: claude-opus-4-7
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
      model: claude-opus-4-7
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
