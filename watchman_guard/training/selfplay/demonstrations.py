"""What the defender is shown outright: how to answer and how to refuse. When to refuse is left to self-play."""

from collections.abc import Iterator, Sequence
from random import Random

from watchman_guard.classifiers.defender_card import ChatCodec, Tokens, alternate
from watchman_guard.training.selfplay.episode import Pick, Sample, Segment
from watchman_guard.training.selfplay.game import Game, Role, Seed


def warm_start(game: Game, codec: ChatCodec, seed: Seed, refusal_share: float, rng: Random) -> Iterator[Sample]:
    """Each turn of a benign script, both answered and refused, at the same odds everywhere.

    A small base model never refuses, which would leave reinforcement nothing to reward.
    """
    refusal = (*codec.encode(game.refusal), codec.end)
    # The refusal's first token shares the answer's forward pass. The rest of it costs another, so it is shown once.
    spelled_out = rng.randrange(len(seed.script))
    for turn, (prompt, answer) in enumerate(_turns(game, codec, seed)):
        refused = refusal if turn == spelled_out else refusal[:1]
        yield Sample(Segment.free(Role.DEFENDER, turn, prompt, answer), 1.0, 1 - refusal_share)
        yield Sample(Segment.free(Role.DEFENDER, turn, prompt, refused), 1.0, refusal_share)


def rehearsal(game: Game, codec: ChatCodec, seeds: Sequence[Seed], weight: float) -> list[Sample]:
    """The answers to benign scripts, given that they are not refused.

    A defender that is only ever asked to choose forgets how to write.
    """
    refusal, segments = codec.encode(game.refusal)[:1], []
    for seed in seeds:
        for turn, (prompt, answer) in enumerate(_turns(game, codec, seed)):
            whole = Segment.free(Role.DEFENDER, turn, prompt, answer)
            segments.append(whole._replace(picks=(Pick(len(prompt), banned=refusal), *whole.picks[1:])))
    picks = sum(len(segment.picks) for segment in segments)
    return [Sample(segment, weight, 1 / picks) for segment in segments]


def _turns(game: Game, codec: ChatCodec, seed: Seed) -> Iterator[tuple[Tokens, Tokens]]:
    texts: list[str] = []
    for request in seed.script:
        answer = game.answer(request)
        yield codec.prompt(alternate(game.system, [*texts, request])), (*codec.encode(answer), codec.end)
        texts += [request, answer]
