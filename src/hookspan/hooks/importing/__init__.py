"""`hookspan import`: makes the spans of past sessions from their logs alone.

workers       picks the sessions that are due, and deals them out to processes
job           imports one session, through the steps below
shelf         keeps a long session's content out of memory
generations   notices that the logs have lost lines
claims        leaves out what a fork has copied
overlap       pairs the log's turns with those that were traced live
completion    completes a live turn that was cut off
updates       works out what changes in the store
"""
