"""Sixty everyday jobs with known answers, done by the local model through Axon and in the usual way.

| File | Holds |
|---|---|
| `job.py`, `world.py`, `grading.py` | What a job is, the effects of one run, and the outcome of that run |
| `tuning/` | The thirty jobs on which prompts and diagnostics may be improved |
| `aside/` | Thirty jobs that only measure. Do not read them, or their conversations, if you work on the prompts |
| `demo.py` | Five wordings of the question of `make demo` |
| `axon_way.py`, `usual_way.py` | The two ways to do a job |
| `trial.py` | One run of one job, with its usage and its log |

A model wrote the jobs, their data and their expected answers.
"""
