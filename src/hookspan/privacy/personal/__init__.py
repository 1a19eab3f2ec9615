"""Finds payment cards, which are always masked, and the personal data that a policy asks for.

    reading        the text with its escapes and colour codes undone, and the way back to the original
    value_labels   what a value is called: by the words before it, its key, or its column in a table
    languages      the labels of other languages, in English
    cards          card numbers and their security codes
    phones         telephone numbers
    addresses      email and IP addresses
    accounts       IBANs and US social security numbers
    masking        runs those finders, and replaces what they find

Each finder yields a `Found` for each value, and `Personal` masks them all at once.

All of it takes linear time: a pattern either has a bounded length or starts only where its run of characters does, and
the context of a match is a window of fixed size. Patterns begin with a character and then look behind it, since `re`
skips ahead quickly only to a character.

A command hook imports a finder, and the library that it checks digits with, only for a text that may need it.
"""

from .masking import Personal

__all__ = ["Personal"]
