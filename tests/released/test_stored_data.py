"""What a released version stored still opens whole and carries on. Only public interfaces are used, on copies."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import segue
from tests.endpoints import refusals
from tests.servers import launch, program, unavailable
from tests.upstream import says, whole

RELEASE = Path(__file__).parent / "version-1"
EXPECTED = {"sqlite": "expected.json", "postgres": "expected-postgresql.json", "redis": "expected-redis.json"}
TOPICS = [("bees", "honey"), ("peanuts", "allergic", "foods"), ("van", "vehicle"), ("绿茶", "饮料")]
# Claude's stored thinking is bound to the tools that it saw, so these two must stay exactly as they are.
LOCATE = {
    "type": "function",
    "function": {
        "name": "locate",
        "description": "Where the parcel is.",
        "parameters": {"type": "object", "properties": {"parcel": {"type": "string"}}, "required": ["parcel"]},
    },
}


def order_tool(runs):
    def order_status(order: str) -> str:
        """Look up an order."""
        runs.append(order)
        return "In the depot, FACT-depot."

    return order_status


every_store = pytest.mark.parametrize("store", EXPECTED, indirect=True)


def mock_model(seen):
    """A model whose answers cost ten cents each, and an embedder with a dimension for each topic."""
    if not seen.path.endswith("/embeddings"):
        return says('{"facts": []}', usage=(5, 100))
    vectors = [[float(any(word in text for word in topic)) for topic in TOPICS] for text in seen.body["input"]]
    data = [{"index": index, "embedding": [*vector, 0.05]} for index, vector in enumerate(vectors)]
    return whole({"data": data, "usage": {"prompt_tokens": 5}})


def restore_postgres(url):
    psql = [program("psql"), "--no-psqlrc", "--quiet", "--tuples-only", "--set", "ON_ERROR_STOP=1", "--dbname", url]
    query = "SELECT name FROM pg_available_extensions WHERE name = 'vector'"
    if b"vector" not in subprocess.check_output([*psql, "--command", query]):
        unavailable("PostgreSQL lacks pgvector. Run scripts/install_services.sh.")
    subprocess.check_output([*psql, "--file", RELEASE / "postgresql.sql"])


def restore_redis(url):
    with (RELEASE / "redis.txt").open("rb") as commands:
        answers = subprocess.check_output([program("redis-cli"), "-u", url], stdin=commands, text=True)
    assert all(answer == "OK" or answer.isdecimal() for answer in answers.split()), answers


@pytest.fixture
def store(request, sealed, referee, upstream, tmp_path, monkeypatch):
    """Moves into a copy of the release's files, with its data in a store, and gives that store's kind."""
    kind = getattr(request, "param", "sqlite")
    shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    monkeypatch.chdir(tmp_path)
    url = request.getfixturevalue(f"{kind}_url")  # SQLite's names the copy of segue.db.
    if kind == "postgres":
        restore_postgres(url)
    elif kind == "redis":
        restore_redis(url)
    upstream.will(mock_model)
    environment = {"REFEREE": referee.url, "MOCK": upstream.url, "STORE": url, "XDG_DATA_HOME": tmp_path / "data"}
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    return kind


@pytest.fixture
def expected(store):
    """What the release showed of the data in that store."""
    return json.loads((RELEASE / EXPECTED[store]).read_text("utf-8"))


@pytest.fixture
def client(store):
    with segue.Client("segue.yaml") as client:
        yield client


@pytest.fixture
def gateway(store, tmp_path):
    """An HTTP client for `segue serve` on the store."""
    log = tmp_path / "gateway.log"
    with launch(command_line("serve", "--port", "0"), "Serving on", log) as process:
        try:
            with httpx.Client(base_url=re.search(r"http://[\d.:]+\d", log.read_text())[0], timeout=30) as caller:
                yield caller
        finally:
            process.kill()


def command_line(*words):
    return [sys.executable, "-m", "segue", *words, "--config", "segue.yaml"]


def run_command(*words):
    done = subprocess.run(command_line(*words), input="", capture_output=True, encoding="utf-8", timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def fields(value, names):
    return {name: getattr(value, name) for name in names.split()}


def describe_part(part):
    if isinstance(part, segue.ToolCall):
        return {"call": fields(part, "id name arguments")}
    if isinstance(part, segue.ToolResult):
        return {"result": fields(part, "call_id text is_error")}
    if isinstance(part, segue.Image):
        return {"image": [part.media_type, hashlib.sha256(part.data).hexdigest()[:16]]}
    return {"reasoning" if isinstance(part, segue.Reasoning) else "text": part.text}


def describe_session(session):
    messages = [
        fields(message, "role pinned") | {"parts": [describe_part(part) for part in message.parts]}
        for message in session.messages
    ]
    metadata = {name: value for name, value in session.metadata.items() if name != "digest"}
    return {"model": session.model, "metadata": metadata, "messages": messages}


def describe_ledger(client):
    names = "time model route purpose session user project key outcome status cost"
    records = [
        fields(record, names) | fields(record.usage, "input output reasoning") | {"tags": list(record.tags)}
        for record in client.records(limit=1000)
    ]
    totals = {
        f"{total.group['user']} {total.group['purpose']}": [total.attempts, total.errors, round(total.cost, 9)]
        for total in client.usage(by=["user", "purpose"])
    }
    return {"records": sorted(records, key=lambda record: record["time"]), "totals": totals}


def send_next_turn(session, name, runs):
    """Carry a stored session on, as the program that made it would."""
    if name == "mid-loop":
        results = [segue.ToolResult(call.id, "In Oslo, FACT-oslo.") for call in session.messages[-1].tool_calls]
        return session.send(results, tools=[LOCATE])
    if name == "interrupted":
        return session.send("Where is order FACT-c3? [call]", tools=[order_tool(runs)])
    if name == "tool-loop":
        return session.send("And then? FACT-next", tools=[order_tool(runs)])
    return session.send("And then? FACT-next")


def assert_model_saw_all(referee, expected, name):
    """No request was refused, and the last one showed the model all that the release showed it."""
    assert refusals(referee) == [], name
    seen, wanted = referee.log[-1], expected["next"][name]
    lost = {*wanted["facts"], *wanted["thoughts"]} - {*seen["facts"], *seen["thoughts"]}
    assert (seen["model"], seen["images"], lost) == (wanted["model"], wanted["images"], set()), name


@every_store
def test_sessions_have_their_messages_model_metadata_and_owner(client, expected):
    assert {name: describe_session(client.session(name)) for name in expected["sessions"]} == expected["sessions"]
    assert len(client.sessions("ada")) == list(expected["owners"].values()).count("ada")
    with pytest.raises(segue.SessionError):
        client.session("claude", user="bob").send("Hello")


@every_store
def test_the_command_lists_and_shows_the_sessions(expected):
    listed = {row["id"]: row["user"] for row in json.loads(run_command("sessions", "list", "--json"))}
    assert expected["owners"].items() <= listed.items()
    assert "订单号" in run_command("sessions", "show", "中文")


@every_store
def test_sessions_go_on_with_their_signed_reasoning_pictures_summary_and_pins(client, expected, referee):
    runs = []
    for name, stored in expected["sessions"].items():
        reply = send_next_turn(client.session(name), name, runs)
        assert_model_saw_all(referee, expected, name)
        messages = describe_session(client.session(name))["messages"]
        assert messages[: len(stored["messages"])] == stored["messages"], name
        assert (len(messages), reply.model) == (expected["next"][name]["messages"], stored["model"]), name
    assert runs == [], "A tool that had already run was run again."


def test_an_export_is_imported_and_goes_on_with_its_signed_reasoning(client, expected, referee):
    run_command("sessions", "import", "claude.export.json", "--id", "imported")
    session = client.session("imported", user="ada")
    assert describe_session(session) == expected["sessions"]["claude"]
    send_next_turn(session, "claude", [])
    assert_model_saw_all(referee, expected, "claude")


@every_store
def test_the_ledger_is_whole_and_a_new_call_is_added_to_it(client, expected):
    assert describe_ledger(client) == expected["ledger"]
    client.chat("Hello", model="mock/m", user="cy", max_tokens=100)
    client.close()
    with segue.Client("segue.yaml") as later:
        after = describe_ledger(later)["totals"]["cy main"]
    attempts, errors, cost = expected["ledger"]["totals"]["cy main"]
    assert after == [attempts + 1, errors, pytest.approx(cost + 0.1)]


@every_store
def test_a_budget_remembers_what_was_spent(client, upstream):
    """The user has spent 30 of 45 cents, so two more calls at 10 cents are answered, and no third."""
    for _ in range(2):
        client.chat("Hello", model="mock/m", user="bob", max_tokens=100)
    with pytest.raises(segue.BudgetError):
        client.chat("Hello", model="mock/m", user="bob", max_tokens=100)
    assert len(upstream.seen) == 2


@pytest.mark.parametrize("store", ["sqlite", "postgres"], indirect=True)
def test_memories_are_listed_found_by_meaning_and_recalled_for_their_user_alone(client, expected, referee):
    for user, memories in expected["memories"].items():
        assert [[memory.id, memory.text] for memory in client.memory.list(user=user)] == memories
    for question, word in ("Which vehicle?", "van"), ("Any honey?", "bees"), ("什么饮料？", "绿茶"):
        assert word in client.memory.search(question, user="ada", limit=1)[0].text
    client.session(model="smart", user="ada", memory=True).send("Where does my honey come from?")
    assert {"FACT-bees", "FACT-dans"} & set(referee.log[-1]["facts"]) == {"FACT-bees"}


@every_store
def test_keys_keep_their_routes_rate_budget_and_revocation(gateway, expected):
    keys = expected["keys"]

    def ask(key, model="cheap"):
        body = {"model": model, "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}
        return gateway.post("/v1/chat/completions", json=body, headers=bearer(key)).status_code

    assert [ask(keys["ops"]), ask(keys["gone"]), ask("wrong")] == [200, 401, 401]
    assert ask(keys["shop"], "smart") in (403, 404)
    assert [ask(keys["shop"]) for _ in range(3)] == [200, 200, 402]  # It had spent 10 of its 25 cents.
    assert [ask(keys["slow"]) for _ in range(3)] == [200, 200, 429]  # It may make two requests a minute.
    assert gateway.get("/metrics", headers=bearer(keys["ops"])).status_code == 200
    assert gateway.get("/metrics", headers=bearer(keys["app"])).status_code in (401, 403)
    assert set(keys) <= {key["name"] for key in json.loads(run_command("keys", "list", "--json"))}


@every_store
def test_the_gateways_conversations_go_on_for_the_key_that_made_them(gateway, expected, referee):
    owner, other = bearer(expected["keys"]["app"]), bearer(expected["keys"]["ops"])
    body = {"model": "smart", "input": "And then?", "previous_response_id": expected["response"]}
    assert gateway.post("/v1/responses", json=body, headers=other).status_code in (400, 403, 404)
    assert gateway.post("/v1/responses", json=body, headers=owner).status_code == 200
    assert_model_saw_all(referee, expected, "response")

    body = {"model": "smart", "messages": [{"role": "user", "content": "And then?"}]}
    response = gateway.post("/v1/chat/completions", json=body, headers=owner | {"x-segue-session": "desk"})
    assert response.status_code == 200
    assert_model_saw_all(referee, expected, "desk")


def test_a_batch_keeps_its_answers_and_sends_only_the_failed_and_the_missing_lines(store, upstream):
    def read_answers():
        rows = map(json.loads, Path("questions.out.jsonl").read_text("utf-8").splitlines())
        return [row for row in rows if "error" not in row]

    before = read_answers()
    run_command("batch", "questions.jsonl", "-m", "mock/m", "--max-tokens", "100", "--user", "cy", "--concurrency", "1")
    after = read_answers()
    assert len(before) == 3 and all(row in after for row in before)
    assert sorted(row["line"] for row in after) == [1, 2, 3, 4, 5, 6]
    asked = [seen.body["messages"][-1]["content"] for seen in upstream.seen]
    assert asked == ["Name a river.", "Name a lake.", "Name a hill."]
