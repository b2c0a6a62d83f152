"""Axon beside its peers, in one run, against one scripted provider on loopback."""
