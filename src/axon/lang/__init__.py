"""The front end of the `.axon` language: text in, a checked program and its diagnostics out.
It does no I/O."""
