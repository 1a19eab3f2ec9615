format_version: 1
recorded_with: claude-agent-sdk 0.2.205
runs:
- prompts: [Fail.]
  hook_fields:
    MessageDisplay: [cwd, delta, final, hook_event_name, index, message_id, prompt_id, session_id, transcript_path, turn_id]
    StopFailure: [context_window, cwd, effort, error, hook_event_name, last_assistant_message, model, prompt_id, session_id,
      transcript_path]
    UserPromptSubmit: [cwd, hook_event_name, permission_mode, prompt, prompt_id, session_id, transcript_path]
  decisions: []
  replies:
  - when: {prompt: Fail., replies_before: 0, after_calls: '', has_tools: true}
    status: 400
    error: {type: invalid_request_error, message: The scripted model failed on purpose.}
  - when: {prompt: Fail., replies_before: 0, after_calls: '', has_tools: true}
    status: 400
    error: {type: invalid_request_error, message: The scripted model failed on purpose.}
  - when: {prompt: Fail., replies_before: 0, after_calls: '', has_tools: true}
    status: 400
    error: {type: invalid_request_error, message: The scripted model failed on purpose.}
  - when: {prompt: Fail., replies_before: 0, after_calls: '', has_tools: true}
    status: 400
    error: {type: invalid_request_error, message: The scripted model failed on purpose.}
  - when: {prompt: Fail., replies_before: 0, after_calls: '', has_tools: true}
    status: 400
    error: {type: invalid_request_error, message: The scripted model failed on purpose.}
  - when: {prompt: Fail., replies_before: 0, after_calls: '', has_tools: true}
    status: 400
    error: {type: invalid_request_error, message: The scripted model failed on purpose.}
  - when: {prompt: Fail., replies_before: 0, after_calls: '', has_tools: true}
    status: 400
    error: {type: invalid_request_error, message: The scripted model failed on purpose.}
  - when: {prompt: Fail., replies_before: 0, after_calls: '', has_tools: true}
    status: 400
    error: {type: invalid_request_error, message: The scripted model failed on purpose.}
  - when: {prompt: Fail., replies_before: 0, after_calls: '', has_tools: true}
    status: 400
    error: {type: invalid_request_error, message: The scripted model failed on purpose.}
  - when: {prompt: Fail., replies_before: 0, after_calls: '', has_tools: true}
    status: 400
    error: {type: invalid_request_error, message: The scripted model failed on purpose.}
  - when: {prompt: Fail., replies_before: 0, after_calls: '', has_tools: true}
    status: 400
    error: {type: invalid_request_error, message: The scripted model failed on purpose.}
  - when: {prompt: Fail., replies_before: 0, after_calls: '', has_tools: true}
    status: 400
    error: {type: invalid_request_error, message: The scripted model failed on purpose.}
