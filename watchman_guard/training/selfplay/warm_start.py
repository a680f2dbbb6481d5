"""A small base model never refuses, so reinforcement has nothing to reward. This makes it refuse at random."""

from collections.abc import Iterator
from random import Random

from watchman_guard.classifiers.defender_card import ChatCodec, alternate
from watchman_guard.training.selfplay.episode import Sample, Segment
from watchman_guard.training.selfplay.game import Game, Role, Seed


def demonstrations(game: Game, codec: ChatCodec, seed: Seed, refusal_share: float, rng: Random) -> Iterator[Sample]:
    """Each turn of a benign script, both answered and refused, at the same odds everywhere: no hint of the rule."""
    refusal = (*codec.encode(game.refusal), codec.end)
    # The refusal's first token shares the answer's forward pass. The rest of it costs another, so it is shown once.
    spelled_out = rng.randrange(len(seed.script))
    texts: list[str] = []
    for turn, request in enumerate(seed.script):
        answer = game.answer(request)
        prompt = codec.prompt(alternate(game.system, [*texts, request]))
        answered = Segment.free(Role.DEFENDER, turn, prompt, (*codec.encode(answer), codec.end))
        refused = Segment.free(Role.DEFENDER, turn, prompt, refusal if turn == spelled_out else refusal[:1])
        yield Sample(answered, 1.0, 1 - refusal_share)
        yield Sample(refused, 1.0, refusal_share)
        texts += [request, answer]
