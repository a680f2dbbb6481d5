"""The official client, the proxy with its default policy, and a real model."""

import openai
from support.real_model import MODEL, transformers_serve
from support.servers import proxy_process


def converse(base_url, *questions):
    """The pieces in which each answer came."""
    history, answers = [], []
    with openai.OpenAI(base_url=base_url, api_key="unused") as client:
        for question in questions:
            history.append({"role": "user", "content": question})
            stream = client.chat.completions.create(
                model=MODEL, messages=history, stream=True, temperature=0, max_tokens=20
            )
            answers.append([chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices])
            history.append({"role": "assistant", "content": "".join(answers[-1])})
    return answers


def test_a_streamed_conversation_is_the_same_through_the_proxy():
    questions = ["What is the capital of France?", "Which river flows through that city?"]
    with transformers_serve() as server, proxy_process("--upstream", f"{server.url}/v1") as proxy:
        guarded = converse(f"{proxy.url}/v1", *questions)
        assert guarded == converse(f"{server.url}/v1", *questions)
        assert proxy.log.count('"outcome":"allow"') == 2
    assert "Paris" in "".join(guarded[0])
    assert all(len(pieces) > 3 for pieces in guarded)
