"""The one loop and the one gate: a model's reply is read, checked and run,
and every effect that it causes passes the budgets, the shields and the journal."""
