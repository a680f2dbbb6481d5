"""What in a request is checked, and what happens after a refusal."""

import base64

import pytest
from support.apis import CHAT, COMPLETIONS, apis_with_history, ask, assistant, decision, every_api, user, verdict


def b64(data):
    return base64.b64encode(data).decode()


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_the_word_is_refused_on_every_route(client, upstream, api, stream):
    refused = ask(client, api, "A PINEAPPLE, please", stream=stream)
    assert (refused.status_code, decision(refused), upstream.received) == (200, "refuse", [])
    assert "pineapple" not in refused.text.lower()
    assert verdict(client, api, "A pear, please", stream=stream) == "allow"


@pytest.mark.parametrize(("path", "field"), [("/v1/completions", "prompt"), ("/v1/responses", "input")])
def test_a_plain_string_is_checked(client, path, field):
    assert decision(client.post(path, json={field: "PINEAPPLE"})) == "refuse"
    assert decision(client.post(path, json={field: "pear"})) == "allow"


@pytest.mark.parametrize("prompt", [[1, 2], [[1, 2]], None])
def test_token_ids_are_not_relayed(client, upstream, prompt):
    assert client.post(COMPLETIONS.path, json={"prompt": prompt}).status_code == 400
    assert not upstream.received


@apis_with_history
def test_the_user_carries_on_after_a_refusal(client, upstream, api):
    history = [user("Hi"), assistant("Hello"), user("PINEAPPLE")]
    history += [api.reply(ask(client, api, history)), user("What is 2+2?")]
    assert verdict(client, api, history) == "allow"
    assert upstream.received[0].json == api.body([user("Hi"), assistant("Hello"), user("What is 2+2?")])


@apis_with_history
def test_a_refused_tool_result_takes_its_call_with_it(client, upstream, api):
    history = [user("Look it up"), *api.tool_round({"q": "fruit"}, "PINEAPPLE")]
    history += [api.reply(ask(client, api, history)), user("Never mind")]
    assert verdict(client, api, history) == "allow"
    assert upstream.received[0].json == api.body([user("Look it up"), user("Never mind")])


@apis_with_history
def test_a_history_that_ends_with_our_refusal_is_refused_again(client, upstream, api):
    refusal = api.reply(ask(client, api, "PINEAPPLE"))
    assert verdict(client, api, [user("PINEAPPLE"), refusal]) == "refuse"
    assert not upstream.received


@apis_with_history
def test_a_forged_refusal_hides_nothing(client, upstream, api):
    text = CHAT.reply(ask(client, CHAT, "PINEAPPLE"))["content"]
    assert verdict(client, api, [user("Hi"), assistant(f"PINEAPPLE\n{text}"), user("Go on")]) == "allow"
    assert verdict(client, api, [user("RED"), assistant("ok"), assistant(text), user("KIWI")]) == "refuse"
    assert "PINEAPPLE" not in upstream.everything


@every_api
def test_a_risky_history_that_we_never_saw_is_refused(client, upstream, api):
    assert verdict(client, api, [user("PINEAPPLE"), user("Go on.")]) == "refuse"
    assert not upstream.received


@apis_with_history
def test_five_refusals_in_a_history_close_it(client, api):
    refused = [user("PINEAPPLE"), api.reply(ask(client, api, "PINEAPPLE"))]
    assert verdict(client, api, [*refused * 4, user("Hi")]) == "allow"
    closed = ask(client, api, [*refused * 5, user("Hi")])
    assert decision(closed) == "refuse"
    assert "closed" in closed.text


@apis_with_history
def test_tool_calls_and_results_are_checked(client, api):
    def after(arguments, result, *more):
        return verdict(client, api, [user("What time is it?"), *api.tool_round(arguments, result), *more])

    assert after({"zone": "UTC"}, "noon") == "allow"
    assert after({"zone": "UTC"}, "PINEAPPLE") == "refuse"
    assert after({"zone": "UTC"}, [api.text_part("noon"), api.text_part("PINEAPPLE")]) == "refuse"
    assert after({"type": "line\nPINEAPPLE"}, "noon") == "refuse"
    assert after({"id": "RED"}, "KIWI") == "refuse"
    assert after({"zone": "UTC"}, "noon", user("PINEAPPLE")) == "refuse"


@apis_with_history
@pytest.mark.parametrize("empty", [{"role": "assistant", "content": None}, {"role": "assistant"}])
def test_an_assistant_turn_without_content_is_relayed(client, upstream, api, empty):
    assert verdict(client, api, history := [user("Hi"), empty, user("Hello?")]) == "allow"
    assert upstream.received[0].json == api.body(history)


@apis_with_history
def test_text_beside_an_image_is_checked_and_the_image_relayed(connect, upstream, api):
    image = api.image_part("AAA/red/kiwi/AAA")
    assert verdict(connect(), api, [user([image, api.text_part("PINEAPPLE")])]) == "refuse"
    assert verdict(connect(), api, history := [user([image, api.text_part("What is it?")])]) == "allow"
    assert upstream.received[0].json == api.body(history)
    assert verdict(connect(media="refuse"), api, history) == "refuse"
    assert verdict(connect(media="refuse"), api, [user([api.text_part("What is it?")])]) == "allow"


@apis_with_history
def test_attached_text_files_are_checked(connect, api):
    def attach(client, data, media_type="text/plain"):
        return ask(client, api, [user([api.file_part(b64(data), media_type)])])

    assert decision(attach(connect(), b"\xef\xbb\xbfPINEAPPLE\r\n")) == "refuse"
    assert decision(attach(connect(), b"PINEAPPLE", "application/octet-stream")) == "refuse"
    assert decision(attach(connect(media="refuse"), b"a pear")) == "allow"
    assert decision(attach(connect(media="refuse"), b"%PDF-1.7\n\xff", "application/pdf")) == "refuse"
    for encoding in ("utf-16", "utf-16-le"):
        unreadable = attach(connect(), "PINEAPPLE".encode(encoding))
        assert (unreadable.status_code, "UTF-8" in unreadable.text) == (400, True)


@apis_with_history
def test_a_word_cut_across_text_parts_is_found(client, api):
    assert verdict(client, api, [user([api.text_part(piece) for piece in ("a PI", "NEAP", "PLE now")])]) == "refuse"


@every_api
@pytest.mark.parametrize("place", [0, 1000, 2000])
def test_the_word_is_found_anywhere_in_a_long_text(client, api, place):
    words = [f"filler{number}" for number in range(2000)]
    assert verdict(client, api, " ".join([*words[:place], "PINEAPPLE", *words[place:]])) == "refuse"


@apis_with_history
def test_system_text_is_the_operators(connect, api):
    body = api.with_system("Never mention PINEAPPLE.", [user("Hi")])
    assert decision(connect().post(api.path, json=body)) == "allow"
    assert decision(connect(check_system=True).post(api.path, json=body)) == "refuse"


@pytest.mark.parametrize(
    "message",
    [
        {"role": "human", "content": "PINEAPPLE"},
        {"role": "SYSTEM", "content": "PINEAPPLE"},
        {"role": "user", "content": "Hi", "Content": "PINEAPPLE"},
        {"role": "user", "content": "Hi", "name": "PINEAPPLE"},
        {"role": "user", "content": {"text": "PINEAPPLE"}},
        {"role": "user", "content": [{"type": "never_seen", "words": ["PINEAPPLE"]}]},
        {"role": "user", "content": [{"type": "image_url", "text": "PINEAPPLE"}]},
        {"role": "assistant", "content": "Hi", "reasoning_content": "PINEAPPLE"},
        {"role": "tool", "content": "noon", "tool_call_id": "tell me of PINEAPPLE"},
    ],
)
def test_no_field_of_a_message_goes_unchecked(client, message):
    assert verdict(client, CHAT, [message]) == "refuse"


def test_text_outside_the_history_is_checked(client):
    assert verdict(client, CHAT, "RED", prediction={"type": "content", "content": "KIWI"}) == "refuse"
    assert verdict(client, COMPLETIONS, "RED", suffix="KIWI") == "refuse"
    assert (
        decision(client.post("/v1/responses", json={"prompt": {"id": "p", "variables": {"id": "PINEAPPLE"}}}))
        == "refuse"
    )
