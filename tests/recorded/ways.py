"""The function that plays a recording through each way in."""

import json

from recorded.through_client import through_client
from recorded.through_commands import command_output, store_of, through_hooks, through_import

WAYS = {"client": through_client, "hooks": through_hooks, "import": through_import}


def faults_on(way, recording):
    """What the oracle finds in a replay. `way` may also be a live one with an import, as in "client-then-import"."""
    policy = {"content": recording.scenario.content}
    first, _, second = way.partition("-then-")
    spans = WAYS[first](recording, policy)
    if not second:
        return recording.faults_in(traces={way: spans})

    if first == "client":  # The other ways write to the store by themselves.
        store_of(recording).add(spans)
    spans = WAYS[second](recording, policy)
    bill = json.loads(command_output(recording, "usage", "--json"))
    return recording.faults_in(overlaps={way: (spans, bill)})
