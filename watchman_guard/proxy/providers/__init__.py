"""`serve --upstreams`: several upstreams, chosen by model name, each relayed to or translated for."""
