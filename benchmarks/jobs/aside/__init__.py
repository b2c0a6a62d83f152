"""The thirty jobs that only measure. Do not read this folder if you work on the prompts or the diagnostics."""

from benchmarks.jobs.aside import clinic, files, reading, travel

DOMAINS = [reading.DOMAIN, clinic.DOMAIN, travel.DOMAIN, files.DOMAIN]
