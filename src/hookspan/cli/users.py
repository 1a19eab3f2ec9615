"""`--user`: the forms in which a user's id may be stored."""

from __future__ import annotations

from ..store.spans import SpanStore

NO_KEY = (
    "The store has users' ids as pseudonyms, and no key is set, so those turns were not searched. "
    "Set HOOKSPAN_PSEUDONYM_KEY to the key that they were made with."
)


def stored_forms(user: str, store: SpanStore) -> tuple[str, ...]:
    """The id itself, and its pseudonym under each key that is set."""
    from ..hooks import config
    from ..privacy.policy import policy_from_environment
    from ..privacy.pseudonyms import user_pseudonym

    in_config = config.load(str(store.path.parent)).get("policy", {}).get("pseudonym_key", "").strip()
    keys = [key for key in (policy_from_environment().pseudonym_key, in_config) if key]
    return user, *(user_pseudonym(user, key) for key in keys)


def lacks_key(forms: tuple[str, ...], store: SpanStore) -> bool:
    """Whether the store has pseudonyms, and none is among the `forms` of a user's id."""
    if not forms or any(form.startswith("<user:") for form in forms):
        return False
    return bool(list(store.rows("SELECT 1 FROM bills WHERE user GLOB '<user:*>' LIMIT 1")))
