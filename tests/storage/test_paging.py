"""Reads that take several pages, which must lose and repeat nothing, and must let other tasks run."""

import asyncio
import math

import pytest

from segue import Attempt, Usage
from segue.config import load
from segue.core.bridge import run
from segue.storage import Query, Storage
from segue.storage.paging import PAGE_SIZE, map_in_pages

COUNT = 2 * PAGE_SIZE + 1


@pytest.fixture
def storage(store_url):
    storage = Storage(load({"store": store_url}))
    yield storage
    run(storage.close())


def test_other_tasks_run_between_pages():
    async def convert():
        order = []
        asyncio.get_running_loop().call_soon(order.append, "other")
        await map_in_pages(order.append, range(COUNT))
        return order

    assert asyncio.run(convert()) == [*range(PAGE_SIZE), "other", *range(PAGE_SIZE, COUNT)]


def test_a_report_counts_each_record_once_even_where_times_are_equal(storage):
    records = [
        Attempt(time=1e9 + n // 7, model="p/m", user=str(n), outcome="ok", usage=Usage(n), cost=n / 100)
        for n in range(COUNT)
    ]
    query = Query(0, math.inf, {}, ("user",))
    run(storage.ledger().write(records))
    totals = run(storage.ledger().read_totals(query))
    assert [(total.attempts, total.usage.input) for total in totals] == [(1, n) for n in reversed(range(COUNT))]
    latest = run(storage.ledger().read_latest(query, 2 * COUNT))
    assert [record.time for record in latest] == [record.time for record in records]
    assert sorted(latest, key=lambda record: record.cost) == records


def test_a_session_whose_fields_cross_a_page_is_listed_whole(storage):
    fields = {"a": 1, "b": [2], "c": None}
    ids = [f"{n:04}" for n in range(PAGE_SIZE + 1)]

    async def create_and_list():
        for id in ids:
            await storage.sessions().create(id, "ada", fields)
        return await storage.sessions().heads("ada")

    heads = run(create_and_list())
    assert sorted(head.id for head in heads) == ids
    assert all(head.fields == fields for head in heads)
