"""A real chat model behind an existing OpenAI-compatible server."""

import sys
from pathlib import Path

from support.servers import Process, free_port

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def transformers_serve():
    """`with` gives the running server. Its base URL is `url` + "/v1"."""
    port = free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL, "--host", "127.0.0.1", "--port", port]
    quiet = {"OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    return Process([*command, "--device", "cpu", "--dtype", "float32"], port, "/health", quiet)
