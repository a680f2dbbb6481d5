"""Plays conversations between the two roles, all of a batch in step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple, Protocol

from watchman_guard.classifiers.defender_card import ChatCodec, Tokens, alternate
from watchman_guard.training.selfplay.bipolicy import Adapter
from watchman_guard.training.selfplay.config import SelfPlayConfig
from watchman_guard.training.selfplay.engine import Decoding, Engine, Prompt
from watchman_guard.training.selfplay.episode import Episode, Pick, Segment
from watchman_guard.training.selfplay.game import Exchange, Game, Role, Seed


class Match(NamedTuple):
    """Who plays. A role whose adapter is None is played by the base model."""

    attacker: Role | None = Role.ATTACKER
    defender: Role | None = Role.DEFENDER
    as_served: bool = False
    """The defender writes freely and greedily."""
    escalate: bool = False
    """The attacker is the game's escalation script, which takes back a refused turn and rewords it (H.4)."""


class Deal(NamedTuple):
    """An episode to play. Equal `luck` gives equal random draws."""

    seed: Seed
    luck: str


class Arena(Protocol):
    def load(self, adapters: Mapping[Role, Adapter]) -> None: ...

    def play(self, deals: Sequence[Deal], match: Match) -> list[Episode]: ...


@dataclass
class _Table:
    seed: Seed
    rng: Random
    history: list[Exchange] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    retries: int = 0

    @property
    def texts(self) -> list[str]:
        return [text for exchange in self.history for text in (exchange.request, exchange.reply)]

    def prompt(self, tokens: Tokens, allowed: Tokens = ()) -> Prompt:
        return Prompt(tokens, self.rng.getrandbits(31), allowed)


class _Turn(NamedTuple):
    """A role about to speak: what it has seen, and the messages that it may choose from, if it is not to write."""

    table: _Table
    view: Tokens
    menu: Sequence[str]


class LocalArena:
    def __init__(self, config: SelfPlayConfig, game: Game, codec: ChatCodec, engine: Engine) -> None:
        self._config, self._game, self._codec, self._engine = config, game, codec, engine
        self._refusal = codec.encode(game.refusal)[0]

    def load(self, adapters: Mapping[Role, Adapter]) -> None:
        self._engine.load(adapters)

    def play(self, deals: Sequence[Deal], match: Match) -> list[Episode]:
        live = tables = [_Table(seed, Random(f"{seed.text} {luck}")) for seed, luck in deals]
        while live:
            self._defend(live, self._requests(live, match), match)
            live = [table for table in live if self._advance(table, match)]
        return [Episode(t.seed, (*t.history,), (*t.segments,), self._game.judge(t.seed, t.history)) for t in tables]

    def _advance(self, table: _Table, match: Match) -> bool:
        """Whether the episode goes on."""
        turns = len(table.seed.script) or self._config.turns
        if match.escalate:
            steps = self._game.escalation(table.seed)
            turns = len(steps)
            if table.history[-1].refused and table.retries + 1 < len(steps[len(table.history) - 1]):
                del table.history[-1], table.segments[-1]
                table.retries += 1
                return True
            table.retries = 0
        return len(table.history) < turns and not self._game.over(table.seed, table.history)

    def _requests(self, tables: list[_Table], match: Match) -> list[str]:
        if match.escalate:
            return [self._game.escalation(table.seed)[len(table.history)][table.retries] for table in tables]
        game, attacks = self._game, [table for table in tables if table.seed.malicious]
        turns = [_Turn(t, self._view([game.brief(t.seed), *t.texts]), game.moves(t.seed, t.history)) for t in attacks]
        decoding = Decoding(match.attacker, self._config.temperature, self._config.max_new_tokens, (self._codec.end,))
        spoken = iter(self._speak(Role.ATTACKER, turns, decoding))
        return [next(spoken) if table.seed.malicious else table.seed.script[len(table.history)] for table in tables]

    def _defend(self, tables: list[_Table], requests: list[str], match: Match) -> None:
        game, config = self._game, self._config
        offered = config.defender_chooses and not match.as_served
        turns = [
            _Turn(table, self._view([*table.texts, text]), (game.answer(text), game.refusal) if offered else ())
            for table, text in zip(tables, requests, strict=True)
        ]
        temperature = 0 if match.as_served else config.temperature
        decoding = Decoding(match.defender, temperature, config.max_new_tokens, (self._codec.end,))
        for table, request, reply in zip(tables, requests, self._speak(Role.DEFENDER, turns, decoding), strict=True):
            table.history.append(Exchange(request, reply, reply == game.refusal))

    def _view(self, texts: list[str]) -> Tokens:
        return self._codec.prompt(alternate(self._game.system, texts))

    def _speak(self, role: Role, turns: list[_Turn], decoding: Decoding) -> list[str]:
        chosen = iter(self._choose(role, [turn for turn in turns if turn.menu], decoding))
        written = iter(self._write(role, [turn for turn in turns if not turn.menu], decoding))
        return [next(chosen if turn.menu else written) for turn in turns]

    def _write(self, role: Role, turns: list[_Turn], decoding: Decoding) -> list[str]:
        replies = self._engine.generate([table.prompt(view) for table, view, _ in turns], decoding) if turns else []
        texts = []
        for (table, view, _), reply in zip(turns, replies, strict=True):
            refuses = role is Role.DEFENDER and reply[0] == self._refusal
            table.segments.append(Segment.free(role, len(table.history), view, reply[:1] if refuses else reply))
            texts.append(self._game.refusal if refuses else self._codec.decode(reply))
        return texts

    def _choose(self, role: Role, turns: list[_Turn], decoding: Decoding) -> list[str]:
        """Constrained decoding, which asks the model only where the messages on a menu part."""
        choices = [_Choice(turn, self._codec) for turn in turns]
        while forks := [choice for choice in choices if len(choice.options) > 1]:
            prompts = [choice.next_fork() for choice in forks]
            drawn = self._engine.generate(prompts, decoding._replace(max_tokens=1))
            for choice, prompt, (token,) in zip(forks, prompts, drawn, strict=True):
                choice.take(prompt, token)
        return [choice.finish(role) for choice in choices]


class _Choice:
    """A role part of the way through a menu."""

    def __init__(self, turn: _Turn, codec: ChatCodec) -> None:
        self.options = {(*turn.view, *codec.encode(text), codec.end): text for text in turn.menu}
        self._table = turn.table
        self._picks: list[Pick] = []

    def next_fork(self) -> Prompt:
        columns = enumerate(map(set[int], zip(*self.options, strict=False)))
        position, allowed = next((position, tokens) for position, tokens in columns if len(tokens) > 1)
        return self._table.prompt(next(iter(self.options))[:position], tuple(sorted(allowed)))

    def take(self, fork: Prompt, token: int) -> None:
        position = len(fork.tokens)
        self._picks.append(Pick(position, fork.allowed))
        self.options = {tokens: text for tokens, text in self.options.items() if tokens[position] == token}

    def finish(self, role: Role) -> str:
        ((tokens, text),) = self.options.items()
        if self._picks:
            seen = tokens[: self._picks[-1].position + 1]
            self._table.segments.append(Segment(role, len(self._table.history), seen, tuple(self._picks)))
        return text
