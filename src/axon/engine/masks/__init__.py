"""The masks of one run, such as `[email:1]`, and the real values that they stand for.

table.py      gives each value its mask, and holds the values outside the chain
members.py    lets the members of an ensemble take turns at that table, from different processes
reveal.py     says which tools get the real values, and refuses a mask that a tool would take for one
keys.py       makes a business key the same for every spelling of a revealed value, and refuses one with a mask
recorded.py   compares a call with its record, whose masks have no numbers if an older Axon made it
"""
