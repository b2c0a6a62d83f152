"""The one loop and the one gate.

The loop (`loop.py`) has a model's reply read, checked and run.
The gate (`gate.py`) applies the budgets, the shields and the journal to everything that the loop causes.
"""
