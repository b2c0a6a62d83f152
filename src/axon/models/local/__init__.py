"""The provider `local:`, which runs a GGUF model on llama.cpp.

llama.cpp runs in a child process, which keeps its signal handlers, logs and crashes away from the caller.

    model.py    `LocalModel`, which makes the calls
    steering.py chooses the first words and the grammar of a reply, from script_grammar.py and literal_grammar.py
    server.py   starts and stops the child process, and asks it for tokens
    child.py    the program of the child process
    weights.py  finds or downloads the GGUF file
    convert.py  builds the default model's file where none can be downloaded
"""

from axon.models.local.model import LocalModel

__all__ = ["LocalModel"]
