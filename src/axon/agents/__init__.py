"""Carries out what `.axon` files declare: agents with their strategies and stall policies,
flows, ensembles, daemons' listeners and saved scripts, each in a lane of a journalled run."""
