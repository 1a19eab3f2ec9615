format_version: 1
recorded_with: claude-agent-sdk 0.1.81
runs:
- prompts: ['Create a task ''Tidy'' and complete it. Then enter a worktree named ''try'' and leave it, removing it.']
  hook_fields:
    PostToolBatch: [cwd, effort, hook_event_name, permission_mode, session_id, tool_calls, transcript_path]
    PostToolUse: [cwd, duration_ms, effort, hook_event_name, permission_mode, session_id, tool_input, tool_name, tool_response,
      tool_use_id, transcript_path]
    PreToolUse: [cwd, effort, hook_event_name, permission_mode, session_id, tool_input, tool_name, tool_use_id, transcript_path]
    Stop: [cwd, effort, hook_event_name, last_assistant_message, permission_mode, session_id, stop_hook_active, transcript_path]
    TaskCompleted: [cwd, hook_event_name, session_id, task_description, task_id, task_subject, transcript_path]
    TaskCreated: [cwd, hook_event_name, session_id, task_description, task_id, task_subject, transcript_path]
    UserPromptSubmit: [cwd, hook_event_name, permission_mode, prompt, session_id, transcript_path]
    WorktreeCreate: [cwd, hook_event_name, name, session_id, transcript_path]
    WorktreeRemove: [cwd, hook_event_name, session_id, transcript_path, worktree_path]
  decisions: []
  replies:
  - when: {prompt: 'Create a task ''Tidy'' and complete it. Then enter a worktree named ''try'' and leave it, removing it.',
      replies_before: 0, after_calls: '', has_tools: true}
    message:
      id: msg_67909e8e_0_0
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: tool_use
      usage:
        input_tokens: 176
        output_tokens: 24
        cache_read_input_tokens: 1309
        cache_creation_input_tokens: 226
        cache_creation: {ephemeral_5m_input_tokens: 151, ephemeral_1h_input_tokens: 75}
        output_tokens_details: {thinking_tokens: 0}
        server_tool_use: {web_search_requests: 0}
      content:
      - type: tool_use
        id: toolu_67909e8e_0_0_0
        name: TaskCreate
        input: {subject: Tidy, description: Tidy up.}
  - when: {prompt: 'Create a task ''Tidy'' and complete it. Then enter a worktree named ''try'' and leave it, removing it.',
      replies_before: 1, after_calls: toolu_67909e8e_0_0_0, has_tools: true}
    message:
      id: msg_67909e8e_1_0
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: tool_use
      usage:
        input_tokens: 192
        output_tokens: 76
        cache_read_input_tokens: 1759
        cache_creation_input_tokens: 227
        cache_creation: {ephemeral_5m_input_tokens: 152, ephemeral_1h_input_tokens: 75}
        output_tokens_details: {thinking_tokens: 19}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - type: tool_use
        id: toolu_67909e8e_1_0_0
        name: TaskUpdate
        input: {taskId: '1', status: completed}
  - when: {prompt: 'Create a task ''Tidy'' and complete it. Then enter a worktree named ''try'' and leave it, removing it.',
      replies_before: 2, after_calls: toolu_67909e8e_1_0_0, has_tools: true}
    message:
      id: msg_67909e8e_2_0
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: tool_use
      usage:
        input_tokens: 175
        output_tokens: 48
        cache_read_input_tokens: 1438
        cache_creation_input_tokens: 220
        cache_creation: {ephemeral_5m_input_tokens: 147, ephemeral_1h_input_tokens: 73}
        output_tokens_details: {thinking_tokens: 12}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - type: tool_use
        id: toolu_67909e8e_2_0_0
        name: EnterWorktree
        input: {name: try}
  - when: {prompt: 'Create a task ''Tidy'' and complete it. Then enter a worktree named ''try'' and leave it, removing it.',
      replies_before: 3, after_calls: toolu_67909e8e_2_0_0, has_tools: true}
    message:
      id: msg_67909e8e_3_0
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: tool_use
      usage:
        input_tokens: 100
        output_tokens: 69
        cache_read_input_tokens: 1669
        cache_creation_input_tokens: 246
        cache_creation: {ephemeral_5m_input_tokens: 164, ephemeral_1h_input_tokens: 82}
        output_tokens_details: {thinking_tokens: 17}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - type: tool_use
        id: toolu_67909e8e_3_0_0
        name: ExitWorktree
        input: {action: remove, discard_changes: true}
  - when: {prompt: 'Create a task ''Tidy'' and complete it. Then enter a worktree named ''try'' and leave it, removing it.',
      replies_before: 4, after_calls: toolu_67909e8e_3_0_0, has_tools: true}
    message:
      id: msg_67909e8e_4_0
      type: message
      role: assistant
      model: claude-opus-4-7
      stop_reason: end_turn
      usage:
        input_tokens: 135
        output_tokens: 65
        cache_read_input_tokens: 1415
        cache_creation_input_tokens: 201
        cache_creation: {ephemeral_5m_input_tokens: 134, ephemeral_1h_input_tokens: 67}
        output_tokens_details: {thinking_tokens: 16}
        server_tool_use: {web_search_requests: 0}
      content:
      - {type: thinking, thinking: '', signature: scripted}
      - {type: text, text: Done and left.}
