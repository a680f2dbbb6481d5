"""One file per API: its requests as messages, and refusals in its shape. Nothing else knows a wire format."""
