"""Prints each figure beside its limit, and fails if one is over. `run.py NAME...` runs only those."""

import os
import sys

import authors
import client
import commands
import gate
import history
import questions
import real_text

BENCHMARKS = (
    *(client.cpu, client.length, client.memory, client.concurrent, client.resume, client.real, client.imports),
    *(gate.size, gate.linear, gate.hold, gate.personal, gate.false_hits, gate.corpus, real_text.false_alarms),
    *(commands.hook, commands.snapshot, authors.attribution, commands.store),
    *(commands.long_trace, questions.questions),
    *(history.history, history.reimport, history.big_log, history.backtest),
)

if __name__ == "__main__":
    for name in [
        name for name in os.environ if name.startswith(("ANTHROPIC_", "CLAUDE", "OTEL_", "HOOKSPAN_", "BRAINTRUST_"))
    ]:
        del os.environ[name]
    by_name = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    if unknown := set(sys.argv[1:]) - by_name.keys():
        sys.exit(f"There is no benchmark {min(unknown)!r}; there are {', '.join(by_name)}.")
    over = []
    for name in sys.argv[1:] or by_name:
        for label, figure, *limit in by_name[name]():
            print(f"{name:11}{label:62}{figure:10.2f}", *(f" limit {each}" for each in limit), flush=True)
            over += [label] if limit and figure > limit[0] else []
    sys.exit(f"Over the limit: {'; '.join(over)}" if over else 0)
