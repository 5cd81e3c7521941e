"""Long-term memory, with the real embedder."""

import asyncio
import subprocess
import sys

import pytest

import segue
from benchmarks import conversations
from segue.storage.urls import open_database
from segue.testing import Fault, Say, ScriptedModel
from tests.endpoints import config, refusals
from tests.servers import unavailable
from tests.upstream import says, whole

EMBED = {"embed": "local/Xenova/all-MiniLM-L6-v2"}
OTHERS = ["Ada drives a blue van.", "Ada's sister lives in Lyon.", "Ada's locker code is ZX-4417."]


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """An empty database that can hold vectors. A system's own PostgreSQL may lack pgvector."""
    url = request.getfixturevalue(f"{request.param}_url")

    async def has_pgvector():
        database = open_database(url)
        found = await database.fetch("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'")
        await database.close()
        return found

    if request.param == "postgres" and not asyncio.run(has_pgvector()):
        unavailable("PostgreSQL lacks pgvector. Run scripts/install_services.sh.")
    return url


def facts(*texts, replaces=()):
    return {"facts": [{"text": text, "replaces": list(replaces)} for text in texts]}


def texts(memories):
    return [memory.text for memory in memories]


def test_a_fact_is_recalled_by_a_paraphrase_after_a_restart_on_another_provider(database_url, referee, connect):
    with ScriptedModel(
        "Noted.", Say('{"facts": [{"text": "Ada is allergic to peanuts. FACT-nuts"}]}', delay=0.2)
    ) as model:
        client = model.client({"store": database_url, "purposes": EMBED})
        for other in OTHERS:
            client.memory.add(other, user="ada")
        client.session(model="deepseek/deepseek-v4-pro", user="ada", memory=True).send("Peanuts make me ill.")
        assert len(client.memory.list(user="ada")) == 3
    assert model.requests[1].model == "deepseek-flash"
    client = connect(config(referee, store=database_url, purposes=EMBED))
    for user, known in (("bob", False), ("ada", True)):
        session = client.session(model="anthropic", user=user, memory=True)
        reply = session.send("Which foods are dangerous for me?")
        assert ("FACT-nuts" in reply.text, "memory" in {change.kind for change in reply.changes}) == (known, known)
    session.send("And which snacks should I avoid?")
    body = [entry for entry in referee.log if entry["model"] == "claude-sonnet-5-6"][-1]
    assert (str(body["body"]).count("allergic"), len(body["thoughts"]), refusals(referee)) == (1, 1, [])
    assert "allergic" not in str(session.messages[0])


def test_memories_are_added_once_found_by_words_too_and_deleted_for_one_user_only(database_url, connect):
    memory, again = (connect(store=database_url, purposes=EMBED).memory for _ in range(2))
    for text in [*OTHERS, "ada drives a blue  van", "Ada's locker code is ZX-7144."]:
        memory.add(text, user="ada")
    theirs = memory.add(OTHERS[2], user="bob' OR 1=1 --")
    assert len(memory.list(user="ada")) == 4
    assert [texts(again.search(query, user="ada"))[0] for query in ("4417", "What car?")] == [
        OTHERS[2],
        "ada drives a blue van",
    ]
    assert (memory.delete(theirs.id, user="ada"), memory.delete(theirs.id, user="ada")) == (1, 0)
    assert OTHERS[2] not in texts(again.search(OTHERS[2], user="ada"))
    assert (memory.clear(user="ada"), again.search("van", user="ada")) == (3, [])
    assert texts(memory.list(user="bob' OR 1=1 --")) == [OTHERS[2]]
    with pytest.raises(segue.InputError, match="user"):
        memory.list(user="")


def test_a_newer_fact_replaces_what_it_contradicts_and_a_failed_extraction_loses_nothing(sqlite_url, caplog):
    script = [
        "Ok",
        facts("Ada lives in Oslo."),
        "Ok",
        Fault("auth"),
        "Ok",
        facts("Ada lives in Bergen.", replaces=[0, 7]),
    ]
    with ScriptedModel(*script) as model:
        client = model.client({"store": sqlite_url, "purposes": EMBED})
        for said in ("I live in Oslo.", "Hello", "I have moved from Oslo to Bergen."):
            client.session(user="ada", memory=True).send(said)
            client.close()
        assert texts(client.memory.list(user="ada")) == ["Ada lives in Bergen."]
    assert "could not be remembered" in caplog.text


def test_a_program_that_just_ends_still_remembers_and_writes_its_ledger(sqlite_url, upstream, connect):
    upstream.will(says(), says('{"facts": [{"text": "Ada keeps bees."}]}', delay=0.3))
    settings = upstream.config(store=sqlite_url, purposes=EMBED)
    code = (
        f"import segue; segue.Client({settings!r}).session(model='chat/m', user='ada', memory=True).send('I keep bees')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    client = connect(settings)
    assert texts(client.memory.list(user="ada")) == ["Ada keeps bees."]
    assert {total.group["purpose"] for total in client.usage("purpose")} == {"main", "memory", "embed"}


def test_a_change_of_embedder_never_mixes_vectors(database_url, connect, upstream):
    connect(store=database_url, purposes=EMBED).memory.add("Ada keeps bees.", user="ada")
    upstream.will(
        lambda seen: whole({"data": [{"index": n, "embedding": [1, 2]} for n, _ in enumerate(seen.body["input"])]})
    )
    client = connect(upstream.config(store=database_url, purposes={"embed": "chat/e"}))
    assert [texts(client.memory.search("honey", user="ada")) for _ in range(2)] == [["Ada keeps bees."]] * 2
    assert [seen.body["input"] for seen in upstream.seen] == [["honey"], ["Ada keeps bees."], ["honey"]]


def test_memory_needs_a_user(client):
    with pytest.raises(segue.InputError, match="needs a `user`"):
        client.session(memory=True)


@pytest.mark.parametrize(("purposes", "found"), [({}, False), (EMBED, True)])
def test_a_sessions_recall_goes_by_meaning_too_with_an_embed_purpose(purposes, found):
    with ScriptedModel(then="Ok") as model:
        session = model.client({"purposes": purposes}).session(fit_tokens=1000)
        session.add(
            ["Peanuts make me terribly ill.", segue.Message.of("assistant", "Sorry."), *conversations.chat(1, 60)[0]]
        )
        session.send("Which food allergies were mentioned?")
    assert ("Peanuts" in model.requests[-1].messages[-1].text) == found
