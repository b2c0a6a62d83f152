"""The scans of a shield: they find what it should stop in a value, and mask what they can locate.

What happens after a finding is the gate's decision.

`Scanner`, in scanner.py, runs a shield's scans in three tiers, cheapest first. findings.py has what goes in and out.

1. rules.py: the default scans, which need no model.
       personal.py                          personal data and secrets, with the help of:
           emails.py, credentials.py        addresses, keys and passwords
           accounts.py                      cards and IBANs
           national_ids.py, id_kinds.py     national ids
           phones.py, phone_labels.py       phone numbers, by a numbering plan or by a label
           phone_ends.py                    where a phone number ends
           number_context.py                the words around a number
       payloads.py                          hostile syntax, such as an SQL injection
       phrases.py, words.py, wording/       hostile wording, such as a jailbreak
       grounding.py, figures.py, indexes.py claims that the evidence does not support
2. A project's own function, or a classifier (classifiers.py).
3. The judge, which is the run's model. questions.py has what it is asked.

exemptions.py has the personal data that is no leak.
masks.py puts masks in the place of personal data, and that data back.
items.py finds the items of a list that a scan stops.
text.py turns a JSON value into the text that the tiers read.
"""

from axon.shields.findings import REDACTABLE, SCANS, Crossing, Detector, Evidence, Finding, Judge
from axon.shields.scanner import Scanner

__all__ = ["REDACTABLE", "SCANS", "Crossing", "Detector", "Evidence", "Finding", "Judge", "Scanner"]
