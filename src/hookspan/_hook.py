"""The script that agents run: `_hook.py HOME AGENT [EVENT]`, with a payload on standard input.

Users' settings name this file and its arguments, so neither may change. It is run by path, because `python -m` would
import from the agent's working directory.
"""

import gc
import os
import sys
import time

if __name__ == "__main__":
    try:
        at = time.time_ns()
        gc.disable()  # It would find nothing in so short a life.
        sys.path.append(os.path.dirname(sys.path.pop(0)))
        from hookspan.hooks.receive import run

        run(at, *sys.argv[1:4])
    finally:
        os._exit(0)
