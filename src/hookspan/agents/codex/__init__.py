"""Codex CLI. Its hooks carry no exit codes, times or tokens; its log has them."""
