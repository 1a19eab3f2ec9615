"""Copilot CLI. Its hooks have no call ids; its log has the ids and the tokens."""
