"""Serves `hookspan setup-hooks` and `hookspan doctor`.

install   puts our command into an agent's hooks file
trust     asks Codex whether its user trusts our hooks
probe     checks that a hook would really record something, and that the user's own guards can run
"""
