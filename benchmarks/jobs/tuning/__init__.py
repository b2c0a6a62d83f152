"""The thirty jobs on which prompts and diagnostics may be improved."""

from benchmarks.jobs.tuning import office, reading, shop, workshop

DOMAINS = [reading.DOMAIN, shop.DOMAIN, workshop.DOMAIN, office.DOMAIN]
