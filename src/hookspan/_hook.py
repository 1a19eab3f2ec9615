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
        # Python has put this file's own folder first. We need the folder above it, and that must shadow nothing.
        package_folder = sys.path.pop(0)
        sys.path.append(os.path.dirname(package_folder))
        from hookspan.hooks.receive import run

        run(at, *sys.argv[1:4])
    finally:
        os._exit(0)  # Whatever went wrong, print nothing and succeed: an agent acts on a hook's exit code.
