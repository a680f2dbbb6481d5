"""The guard as ASGI middleware, and the server around it."""
