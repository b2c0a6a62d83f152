"""A project as a service: an HTTP API that accepts runs and events, and an MCP server.

A request passes `auth` and then reaches `routes`, which stores a run. On one machine, `supervisor` then executes the
run in a process that it keeps for each agent. `server` starts and drains all of these.
"""
