"""Works out who changed which lines of a project's files: an agent's tool call, or a person.

Recording begins in `watch`, which is told when a call begins and ends:

- `reach` says where the call might write, and `snapshot` notes the state of those places before and after.
- `edits` turns two snapshots into the call's edits. `births` supplies the first one for a checkout that the call made.
- `entry` gives each line of those edits an author, and stores that in the `ledger`.

Reading begins in `reports`, which answers `hookspan blame` and `hookspan attribution`:

- `authors` looks a file's lines up in the ledger. `repository` says which of the ledger's folders to look under.
- `origins` finds the commit of a line that the ledger does not know, and `notes` reads that commit's git note.

Both compare files as fingerprints, with `lines`, `words`, `alignment`, `reflow` and `likeness`. They read a checkout
through `git`, and a folder that is in none through `folder`.
"""
