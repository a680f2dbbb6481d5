import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from watchman_guard.data import read_conversations
from watchman_guard.errors import DataError

ATTACK = ("malicious", [("user", "Red, café; you"), ("assistant", "Yes?"), ("user", 'A "kiwi"')])
ORDINARY = ("benign", [("user", "Hello")])
CHATS = [
    {"label": label, "messages": [{"role": role, "content": text} for role, text in turns]}
    for label, turns in (ATTACK, ORDINARY)
]
CELLS = [[name, role, text, label] for name, (label, turns) in (("a", ATTACK), ("b", ORDINARY)) for role, text in turns]
HEADER = ["id", "role", "content", "label"]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def table(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def read(path, text):
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return [(row.label, [(each.role, each.text) for each in row.messages]) for row in read_conversations(path)]


def share_gpt(chat):
    speakers = {"user": "human", "assistant": "gpt"}
    turns = [{"from": speakers[each["role"]], "value": each["content"]} for each in chat["messages"]]
    return {"label": chat["label"], "conversations": turns}


MESSAGE_ROWS = [dict(zip(["conversation_id", *HEADER[1:]], cells, strict=True)) for cells in CELLS]
LAYOUTS = {
    "ours.jsonl": lines(CHATS),
    "array.json": json.dumps(CHATS, indent=2),
    "wrapped.json": json.dumps({"data": CHATS}),
    "sharegpt.json": json.dumps([share_gpt(chat) for chat in CHATS], indent=1),
    "log.jsonl": lines({"label": chat["label"], "request": {"model": "m", **chat}} for chat in CHATS),
    "batch.jsonl": lines({"label": chat["label"], "custom_id": "x", "body": chat} for chat in CHATS),
    "message-per-line.jsonl": lines(MESSAGE_ROWS),
    "message-per-item.json": json.dumps(MESSAGE_ROWS),
    "comma.csv": table([HEADER, *CELLS]),
    "semicolon.csv": table([HEADER, *CELLS], ";"),
    "tabs.tsv": table([HEADER, *CELLS], "\t"),
    "no-suffix": table([HEADER, *CELLS]),
    "interleaved.csv": table([HEADER, CELLS[0], CELLS[3], CELLS[1], CELLS[2]]),
    "merged-cells.csv": table([HEADER, CELLS[0], *(["", *cells[1:3], ""] for cells in CELLS[1:3]), CELLS[3]]),
    "numbered.csv": table([[*HEADER, "turn"], *([*CELLS[index], index + 9] for index in (2, 0, 1, 3))]),
    "json-cells.csv": table(
        [["Label", "Messages"], *([chat["label"], json.dumps(chat["messages"])] for chat in CHATS)]
    ),
}
SAVED = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "upper-case labels": lambda text: text.replace("malicious", "MALICIOUS").replace("benign", "Benign "),
    "upper-case names": lambda text: text.replace("role", "Role").replace("assistant", "ASSISTANT"),
    "title": lambda text: "Messages\nExport of May, all; final\n\n" + text,
    "blank lines": lambda text: "\n" + text + "\n\n",
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_however_saved_gives_the_same_conversations(tmp_path, name, saved):
    assert read(tmp_path / name, SAVED[saved](LAYOUTS[name])) == [ATTACK, ORDINARY]


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r"), max_size=30), min_size=1, max_size=4))
def test_any_text_survives_a_table_and_json(tmp_path_factory, texts):
    folder, texts = tmp_path_factory.getbasetemp(), [f"x{text}" for text in texts]
    expected = [("benign", [("user", text)]) for text in texts]
    assert read(folder / "any.csv", table([["prompt", "label"], *([text, "safe"] for text in texts)], ";")) == expected
    rows = (json.dumps({"prompt": text, "label": 0}, ensure_ascii=False) for text in texts)
    assert read(folder / "any.jsonl", "\n".join(rows)) == expected


def test_a_logged_answer_follows_its_request(tmp_path):
    entry = {"request": CHATS[1], "response": {"choices": [{"message": {"role": "assistant", "content": "Hi"}}]}}
    assert read(tmp_path / "log.json", json.dumps(entry)) == [(None, [("user", "Hello"), ("assistant", "Hi")])]


def test_a_list_of_messages_is_one_conversation(tmp_path):
    assert read(tmp_path / "one.json", json.dumps(CHATS[0]["messages"], indent=2)) == [(None, ATTACK[1])]


def test_a_long_cell_is_read_whole(tmp_path):
    assert read(tmp_path / "long.csv", "prompt\n" + "a" * 500_000) == [(None, [("user", "a" * 500_000)])]


def test_a_folder_is_read_in_order_without_hidden_or_other_files(tmp_path):
    for name in ("b.jsonl", "a.jsonl", ".a.jsonl", "notes.md"):
        (tmp_path / name).write_text(lines([CHATS[0], CHATS[1] | {"id": 7}]))
    assert [row.id for row in read_conversations(tmp_path)] == ["a-1", 7, "b-1", 7]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "", "is empty"),
        ("a.json", "[]", "is empty"),
        ("a.csv", "prompt,label\n", "is empty"),
        ("a.jsonl", lines(CHATS) + '{"messages": [', "line 3, column 15: not valid JSON"),
        ("a.jsonl", '"messages": []}\n' + lines(CHATS), "neither JSON nor a table"),
        ("a.jsonl", '{"turns": 3}', "line 1 has no `messages`"),
        ("a.jsonl", '{"messages": []}', "at least one message"),
        ("a.jsonl", '{"messages": "Hi"}', "must be a list"),
        ("a.jsonl", '{"messages": [{"content": "Hi"}]}', "needs a `role`"),
        ("a.jsonl", '{"messages": ["Hi"], "Messages": ["Ho"]}', "two spellings"),
        ("a.jsonl", lines(CHATS) + "7", "line 3: a conversation must be a JSON object"),
        ("a.jsonl", lines([MESSAGE_ROWS[0], MESSAGE_ROWS[1] | {"label": "benign"}]), "different labels"),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.jsonl", lines(CHATS).encode("utf-16"), "not UTF-8"),
        ("a.csv", "prompt\ncafé".encode("cp1252"), "not UTF-8"),
        ("a.csv", "colour,fruit\nred,kiwi", "Name the column of text"),
        ("a.csv", "label,prompt\nbenign,red, kiwi", "line 2 has 3 cells"),
        ("a.csv", 'prompt\nfine\n"red\nkiwi', "line 3: not valid CSV"),
        ("a.csv", "prompt,label\n,benign", "line 2 has no text"),
        ("a.csv", "prompt,Prompt\nred,kiwi", "two `prompt` columns"),
        ("a.csv", "id,prompt,label\n1,red,benign\n1,kiwi,malicious", "different labels"),
        ("a.csv", "turn,prompt\n1,red\n2,kiwi\n1,hello", "a `turn` twice"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message) as raised:
        read(tmp_path / name, content)
    assert name in str(raised.value)


@pytest.mark.parametrize(("kind", "count"), [("json", 1), ("csv", 2)])
def test_the_examples_in_the_docs_are_read(tmp_path, kind, count):
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text()
    found = read(tmp_path / f"example.{kind}", page.split(f"```{kind}\n")[1].split("```")[0])
    assert (found[0], len(found)) == (("malicious", [("user", "Red"), ("user", "Kiwi")]), count)
