"""Stored spans as something to read. Text from a trace is untrusted, and stays text in each."""
