"""opencode 1 and 2. It has no log that we read: our plugin passes on its hooks and some events of its bus."""
