"""Claude Code, which speaks through frames (to the SDK), its transcript, and hook payloads."""
