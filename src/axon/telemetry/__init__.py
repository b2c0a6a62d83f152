"""Turns the events of requests and runs into OpenTelemetry's spans and metrics.

Only spans.py imports OpenTelemetry, and only its API. It is loaded once there is a provider to give the spans to.
"""
