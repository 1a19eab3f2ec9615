"""The function that plays a recording through each way in."""

import json

from recorded.through_client import through_client
from recorded.through_commands import command_output, store_of, through_hooks, through_import

WAYS = {"client": through_client, "hooks": through_hooks, "import": through_import}


def faults_on(way, recording):
    """What the oracle finds in a replay. `way` may be a live one and then an import, as in "client-then-import"."""
    policy = {"content": recording.scenario.content}
    first = way.removesuffix("-then-import")
    spans = WAYS[first](recording, policy)
    if first == way:
        return recording.faults_in(traces={way: spans})

    if first == "client":  # The other ways write to the store by themselves.
        store_of(recording).add(spans)
    spans = through_import(recording, policy)
    bill = json.loads(command_output(recording, "usage", "--json"))
    return recording.faults_in(overlaps={way: (spans, bill)})
