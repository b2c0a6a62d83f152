"""Posts a signed notice of each run that parks or ends. Only a project with `[notify]` imports this package.

| Module | Holds |
|---|---|
| `notifier` | `Notifier`, which decides when to post what waits in the journal's outbox |
| `receiver` | `Receiver`, which signs and posts one notice |
| `loop` | The thread on which both work |
"""
