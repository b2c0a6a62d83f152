"""A project as a service: an HTTP API that accepts runs and events,
and a supervisor that executes them in one process for each agent."""
