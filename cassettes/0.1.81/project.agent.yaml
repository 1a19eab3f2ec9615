format_version: 1
recorded_with: claude-agent-sdk 0.1.81
runs:
- prompts: [/enter sub]
  hook_fields:
    ConfigChange: [cwd, file_path, hook_event_name, session_id, source, transcript_path]
    CwdChanged: [cwd, hook_event_name, new_cwd, old_cwd, session_id, transcript_path]
    FileChanged: [cwd, event, file_path, hook_event_name, session_id, transcript_path]
    InstructionsLoaded: [cwd, file_path, hook_event_name, load_reason, memory_type, parent_file_path, session_id, transcript_path,
      trigger_file_path]
    PostToolBatch: [cwd, effort, hook_event_name, permission_mode, session_id, tool_calls, transcript_path]
    PostToolUse: [cwd, duration_ms, effort, hook_event_name, permission_mode, session_id, tool_input, tool_name, tool_response,
      tool_use_id, transcript_path]
    PreToolUse: [cwd, effort, hook_event_name, permission_mode, session_id, tool_input, tool_name, tool_use_id, transcript_path]
    Stop: [cwd, effort, hook_event_name, last_assistant_message, permission_mode, session_id, stop_hook_active, transcript_path]
    UserPromptExpansion: [command_args, command_name, command_source, cwd, expansion_type, hook_event_name, permission_mode,
      prompt, session_id, transcript_path]
    UserPromptSubmit: [cwd, hook_event_name, permission_mode, prompt, session_id, transcript_path]
  decisions: []
  replies:
  - when:
      prompt: |-
        <command-message>enter</command-message>
        <command-name>/enter</command-name>
        <command-args>sub</command-args>

        Read sub/watched, then go to sub with `cd`.
      replies_before: 0
      after_calls: ''
      has_tools: true
    message:
      id: msg_bdba1aa8_0_0
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: tool_use
      usage:
        input_tokens: 190
        output_tokens: 45
        cache_read_input_tokens: 1806
        cache_creation_input_tokens: 274
        cache_creation: {ephemeral_5m_input_tokens: 183, ephemeral_1h_input_tokens: 91}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - type: tool_use
        id: toolu_bdba1aa8_0_0_0
        name: Read
        input: {file_path: <workspace>/sub/watched}
  - when:
      prompt: |-
        <command-message>enter</command-message>
        <command-name>/enter</command-name>
        <command-args>sub</command-args>

        Read sub/watched, then go to sub with `cd`.
      replies_before: 1
      after_calls: toolu_bdba1aa8_0_0_0
      has_tools: true
    message:
      id: msg_bdba1aa8_1_0
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: tool_use
      usage:
        input_tokens: 142
        output_tokens: 48
        cache_read_input_tokens: 1158
        cache_creation_input_tokens: 238
        cache_creation: {ephemeral_5m_input_tokens: 159, ephemeral_1h_input_tokens: 79}
        output_tokens_details: {thinking_tokens: 12}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - type: tool_use
        id: toolu_bdba1aa8_1_0_0
        name: Bash
        input: {command: cd sub}
  - when:
      prompt: |-
        <command-message>enter</command-message>
        <command-name>/enter</command-name>
        <command-args>sub</command-args>

        Read sub/watched, then go to sub with `cd`.
      replies_before: 2
      after_calls: toolu_bdba1aa8_1_0_0
      has_tools: true
    message:
      id: msg_bdba1aa8_2_0
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: end_turn
      usage:
        input_tokens: 156
        output_tokens: 57
        cache_read_input_tokens: 1972
        cache_creation_input_tokens: 242
        cache_creation: {ephemeral_5m_input_tokens: 162, ephemeral_1h_input_tokens: 80}
        output_tokens_details: {thinking_tokens: 14}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - {type: text, text: I am there.}
