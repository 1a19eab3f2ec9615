"""Makes spans of a timeline, for a flush and for an import.

billing       works out what each response and turn cost
comparisons   finds cache misses, the sizes of results, and repeats
maker         walks the timeline, and gives the tracker its events in order
run_events    builds the events of a run's calls and responses
recorder      is the tracer that the tracker then uses
"""
