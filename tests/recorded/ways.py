"""The function that plays a recording through each way in."""

from recorded.through_client import through_client
from recorded.through_commands import through_hooks, through_import

WAYS = {"client": through_client, "hooks": through_hooks, "import": through_import}
