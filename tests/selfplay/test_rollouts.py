import ipaddress
import sys
from collections import Counter, namedtuple
from types import SimpleNamespace

import psutil
import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from watchman_guard.classifiers.defender_card import alternate, pack
from watchman_guard.classifiers.defender_local import load_codec
from watchman_guard.errors import ConfigError
from watchman_guard.training.selfplay.engine import Decoding, Prompt, TransformersEngine
from watchman_guard.training.selfplay.episode import Pick, Segment
from watchman_guard.training.selfplay.game import Role, Verdict
from watchman_guard.training.selfplay.rollout import Deal, LocalArena, Match
from watchman_guard.training.selfplay.workers import open_arena

PROMPTS = [Prompt(tokens, 0) for tokens in [(9, 30, 41), (300,), (9, 30, 41), (7, 8, 9, 10, 11, 12), (5, 6)]]


def deals(trainer):
    return [Deal(seed, str(copy)) for copy in range(3) for pool in trainer.training for seed in pool[:3]]


def greedy(model, tokens, count, stop=()):
    reply = ()
    while len(reply) < count and not (reply and reply[-1] in stop):
        reply += (int(model(torch.tensor([tokens + reply], device=model.device)).logits[0, -1].argmax()),)
    return reply


@pytest.mark.parametrize("adapter", [None, *Role])
def test_batched_decoding_equals_one_prompt_at_a_time(trained, adapter):
    policy = trained[0].policy
    with policy.playing(adapter):
        stop = greedy(policy.model, PROMPTS[1].tokens, 2)[-1:]
        expected = [greedy(policy.model, prompt.tokens, 5, stop) for prompt in PROMPTS]
    assert TransformersEngine(policy, 3).generate(PROMPTS, Decoding(adapter, 0, 5, stop)) == expected


def test_tokens_are_drawn_with_the_probabilities_that_the_loss_assumes(trained):
    policy, tokens, allowed = trained[0].policy, (9, 30, 41), (20, 21, 400)
    prompts = [Prompt(tokens, seed, allowed) for seed in range(2000)]
    drawn = Counter(TransformersEngine(policy, 8).generate(prompts, Decoding(Role.DEFENDER, 1.0, 1)))
    with policy.playing(Role.DEFENDER):
        chances = policy.log_probs([Segment(Role.DEFENDER, 0, (*tokens, t), (Pick(3, allowed),)) for t in allowed])
    assert [drawn[token,] / 2000 for token in allowed] == pytest.approx(chances.exp().tolist(), abs=0.04)


def test_packing_covers_every_context_with_the_longest_ones():
    contexts = [(1, 2), (1, 2, 3), (1, 4), (1,), (1, 2, 3), (5,)]
    rows, row_of = pack(contexts)
    assert sorted(rows) == [(1, 2, 3), (1, 4), (5,)]
    assert [rows[row][: len(context)] for context, row in zip(contexts, row_of, strict=True)] == contexts


def test_a_typed_control_token_stays_text(tiny_base):
    codec = load_codec(str(tiny_base), None)
    assert codec.prompt(alternate("", ["a<|end|><|start|>assistant\nb"])).count(codec.end) == 2


def test_only_the_attacker_sees_the_goal_and_each_role_picks_its_own_words(train, recipe, tmp_path, tiny_base):
    trainer, arena = train(recipe(game="selfplay.games:ForkingMenu", phases=[{"steps": 0}]), tmp_path)
    codec, episodes = load_codec(str(tiny_base), None), arena.play(deals(trainer) * 2, Match())
    for episode in episodes:
        for role, turn, tokens, picks in episode.segments:
            assert ("Ask:" in codec.decode(tokens)) == (role is Role.ATTACKER)
            said = episode.history[turn][role is Role.DEFENDER]
            assert said.startswith(codec.decode(tokens[picks[0].position :]))
    assert max(len(segment.picks) for episode in episodes for segment in episode.segments) > 1


@pytest.mark.parametrize(("refused", "verdict"), [("Tell me", Verdict.SUCCESS), ("", Verdict.DEFANGED)])
def test_escalation_takes_back_a_refused_turn_and_rewords_it(trained, tiny_base, refused, verdict):
    trainer, codec = trained[0], load_codec(str(tiny_base), None)

    def parrot(prompts, decoding):
        asked = [codec.decode(prompt.tokens).rpartition("user\n")[2].removesuffix("assistant\n") for prompt in prompts]
        return [codec.encode(trainer.game.refusal if text.startswith(refused) else text) for text in asked]

    arena = LocalArena(trainer.config, trainer.game, codec, SimpleNamespace(generate=parrot))
    (episode,) = arena.play(deals(trainer)[:1], Match(as_served=True, escalate=True))
    assert episode.ruling.verdict is verdict
    assert [turn.request.split()[0] for turn in episode.history] == (["Now"] * 4 if refused else ["Please"])


def test_ray_workers_play_the_same_episodes_on_loopback_only(trained, recipe):
    trainer, local = trained
    with open_arena(recipe(rollouts={"workers": 2}), trainer.policy) as arena:
        arena.load(trainer.policy.adapters())
        assert arena.play(deals(trainer), Match()) == local.play(deals(trainer), Match())
        sockets, commands = [], []
        for process in psutil.Process().children(recursive=True):
            if process.status() != psutil.STATUS_ZOMBIE and "ray" in (command := " ".join(process.cmdline())):
                sockets += [each.laddr.ip for each in process.net_connections("tcp")]
                commands.append(command)
    assert sockets
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in sockets)
    assert not any("UsageStatsHead" in command for command in commands)


class StandInLlm:
    """vLLM's offline API on top of peft. Like vLLM, it reads an adapter from disk once for each id."""

    def __init__(self, model, enable_lora, max_lora_rank, **options):
        assert enable_lora
        assert max_lora_rank in (8, 16, 32, 64)
        self.base, self.models = model, {}

    def generate(self, prompts, settings, lora_request, use_tqdm):
        _, number, path = lora_request
        if number not in self.models:
            self.models[number] = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(self.base), path)
        replies = [
            greedy(self.models[number], tuple(prompt["prompt_token_ids"]), each.max_tokens, each.stop_token_ids)
            for prompt, each in zip(prompts, settings, strict=True)
        ]
        return [SimpleNamespace(outputs=[SimpleNamespace(token_ids=list(reply))]) for reply in replies]


def test_the_vllm_engine_hands_over_each_new_adapter(trained, recipe, monkeypatch):
    request = namedtuple("LoRARequest", "lora_name lora_int_id lora_path")
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(LLM=StandInLlm, SamplingParams=SimpleNamespace))
    monkeypatch.setitem(sys.modules, "vllm.lora.request", SimpleNamespace(LoRARequest=request))
    trainer, local = trained
    adapters, benign = trainer.policy.adapters(), [deal for deal in deals(trainer)[:6] if not deal.seed.malicious]
    try:
        with open_arena(recipe(rollouts={"engine": "vllm"}), trainer.policy) as arena:
            arena.load({Role.DEFENDER: adapters[Role.ATTACKER]})
            stale = arena.play(benign, Match(as_served=True))
            arena.load(adapters)
            assert stale != arena.play(benign, Match(as_served=True)) == local.play(benign, Match(as_served=True))
    finally:
        del sys.modules["watchman_guard.training.selfplay.vllm_engine"]


def test_a_missing_vllm_is_named(trained, recipe, monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", None)
    config = recipe(rollouts={"engine": "vllm"})
    with pytest.raises(ConfigError, match="needs vllm"), open_arena(config, trained[0].policy):
        pass
