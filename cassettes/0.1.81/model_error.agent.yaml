format_version: 1
recorded_with: claude-agent-sdk 0.1.81
runs:
- prompts: [Fail.]
  hook_fields:
    StopFailure: [cwd, effort, error, hook_event_name, last_assistant_message, session_id, transcript_path]
    UserPromptSubmit: [cwd, hook_event_name, permission_mode, prompt, session_id, transcript_path]
  decisions: []
  replies:
  - when: {prompt: Fail., replies_before: 0, after_calls: '', has_tools: true}
    status: 400
    error: {type: invalid_request_error, message: The scripted model failed on purpose.}
