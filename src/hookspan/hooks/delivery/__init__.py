"""Gets finished spans to where `config.toml` says.

backlog        is the database that keeps a flush's records and spans until they are done with
sender         hands spans to the endpoint or the local store
span_metrics   reads the metrics off the spans that were delivered
"""
