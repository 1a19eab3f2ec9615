"""Gets spans to a backend or the local store. In the order in which a span meets them:

providers    `configure()`, and the `Telemetry` that it returns
destination  where spans go and how, from arguments and the `OTEL_*` variables
neighbours   where the application's own exporters send
queue        holds ended spans for the thread that sends them
delivery     the rules for retries, splits and partial success, which the command hooks and the import share
scrubbing    masks secrets in other code's spans
senders      one attempt to hand a batch to an endpoint, the store or the console
reply        what became of that attempt
encoding     spans as the body of a request
otlp/        one request over HTTP or gRPC
local        a span as the store keeps it
metrics      the same road for metrics
expiring     `keep_days`
endings      sends what is left when a process is terminated
"""
