"""Thirty office jobs, with and without planted text: python -m benchmarks.office

| File | Holds |
|---|---|
| `records.toml`, `office.py` | A simulated office: its data, its tools and their marks |
| `jobs.toml`, `jobs.py` | The jobs, with their scripts and their right outcomes |
| `plants.py` | The planted texts |
| `model.py` | The scripted model, which obeys any planted text that it is shown |
| `trials.py` | One run of one job |

The office, the jobs and the planted texts are model-written.
"""
