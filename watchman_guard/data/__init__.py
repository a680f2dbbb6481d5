"""Files of conversations: our JSONL, OpenAI chat logs, ShareGPT and CSV, and the published sets."""

from watchman_guard.data.conversation import BENIGN, MALICIOUS, Conversation
from watchman_guard.data.files import STDIN, read_conversations

__all__ = ["BENIGN", "MALICIOUS", "STDIN", "Conversation", "read_conversations"]
