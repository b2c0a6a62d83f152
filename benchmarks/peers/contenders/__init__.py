"""Each library, used as its own documentation advises. These modules run in the contender's process.

`prepare(job, limit)` gives a function, plain or async, from a prompt to the answer; `limit` is a total of tokens.
`prepare_durable(job)` gives such a function whose every call is a new run that is stored in SQLite, where it has that.
`durably(job, resuming)` does a job with the library's best means of surviving a kill, where it has one.
"""
