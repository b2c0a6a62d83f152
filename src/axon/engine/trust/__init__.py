"""The facts for the rule on untrusted content. The rule itself is a case of `admission.decide`.

| Module | Answers |
|---|---|
| `labels.py` | What in a run may derive from untrusted content? The `Untrusted` events are the only state. |
| `exposure.py` | Has the model been shown any of it, so that its next script is not clean? |
| `origins.py`, `known_values.py` | Which values have a trusted origin? |
| `call_trust.py` | What does that mean for one call? |
| `explanation.py`, `labelled_content.py` | Where did a doubtful value come from? |
"""
