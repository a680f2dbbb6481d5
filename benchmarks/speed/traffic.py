"""Ordinary text that is new on every request, so that no cache flatters a figure."""

import random

from watchman_guard import Guard
from watchman_guard.data import read_conversations


class Traffic:
    def __init__(self, path):
        messages = (message for conversation in read_conversations(path) for message in conversation.messages)
        self._words = [word for message in messages for word in message.text.split()]
        self._guard = Guard()
        self._starts = iter(random.Random(0).sample(range(len(self._words) - 30), len(self._words) - 30))

    def turn(self):
        """Thirty running words, from a place where no other turn starts."""
        start = next(self._starts)
        return " ".join(self._words[start : start + 30])

    def document(self, words):
        return "\n".join(self.turn() for _ in range(words // 30))

    def history(self, turns):
        """A history that is well clear of refusal, since a refused request is never relayed."""
        history = []
        while len(history) < 2 * turns:
            longer = [*history, {"role": "assistant" if len(history) % 2 else "user", "content": self.turn()}]
            if self._guard.check(longer).risk < 0.25:
                history = longer
        return history

    def next_turn(self, history):
        return [*history, {"role": "user", "content": self.turn()}]

    def bodies(self, count, turns=10):
        """One history, with a new turn on it each time."""
        history = self.history(turns)
        return [{"model": "m", "messages": self.next_turn(history)} for _ in range(count)]
