"""llama.cpp's server and Ollama on loopback, installed from conda-forge on first use, and a small model for them."""

import json
import os
import subprocess
from pathlib import Path

import gguf
import httpx2
import huggingface_hub as hub

from axon.models.local.convert import GgufNames, convert
from tests.servers import Server, Unavailable, install

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = "smollm2"
"""The name under which both servers offer the model."""
WINDOW = 2048
"""The context that both servers are started with."""

OLLAMA_MODELFILE = '''FROM {weights}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
'''


def build_weights(folder):
    """Downloads the publisher's files into `folder`, and returns the GGUF file that it builds from them."""
    for name in ("model.safetensors", "config.json", "tokenizer.json"):
        (folder / name).symlink_to(hub.hf_hub_download(REPOSITORY, name))
    settings = json.loads(Path(hub.hf_hub_download(REPOSITORY, "tokenizer_config.json")).read_bytes())
    (folder / "chat_template.jinja").write_text(settings["chat_template"])
    weights = folder / f"{MODEL}.gguf"
    convert(folder, weights, GgufNames(MODEL, gguf.MODEL_ARCH.LLAMA, pre_tokenizer="smollm"))
    return weights


class ModelServer(Server):
    """A server of the model in the GGUF file `weights`. A subclass names the `health_path` that says it is ready."""

    def __init__(self, weights):
        super().__init__()
        self.weights = weights
        self.url = f"http://127.0.0.1:{self.port}"

    def _is_ready(self):
        try:
            return httpx2.get(self.url + self.health_path, trust_env=False).is_success
        except httpx2.TransportError:
            return False


class LlamaCppServer(ModelServer):
    """llama.cpp's `llama-server`."""

    health_path = "/health"

    def _command(self):
        program = install("llama.cpp", "llama.cpp * cpu*") / "bin" / "llama-server"
        address = ["--host", "127.0.0.1", "--port", str(self.port), "--offline"]
        model = ["--model", self.weights, "--alias", MODEL, "--ctx-size", str(WINDOW), "--parallel", "1"]
        return [program, *address, *model]


class OllamaServer(ModelServer):
    """Ollama, with its cloud features off and its files in the server's folder."""

    health_path = "/api/version"

    def start(self):
        super().start()
        (self.folder / "Modelfile").write_text(OLLAMA_MODELFILE.format(weights=self.weights))
        created = subprocess.run(self._ollama("create", MODEL), cwd=self.folder, capture_output=True, text=True)
        if created.returncode:
            raise Unavailable(f"ollama create failed: {created.stderr[-1000:]}")
        return self

    def _command(self):
        return self._ollama("serve")

    def _ollama(self, *arguments):
        """A command that runs Ollama with none of the caller's variables, which may name other models or hosts."""
        program = install("ollama", "ollama * cpu*") / "bin" / "ollama"
        variables = [
            f"HOME={self.folder}",
            f"PATH={os.defpath}",
            f"OLLAMA_HOST=127.0.0.1:{self.port}",
            f"OLLAMA_CONTEXT_LENGTH={WINDOW}",
            "OLLAMA_NO_CLOUD=1",
        ]
        return ["env", "-i", *variables, program, *arguments]
