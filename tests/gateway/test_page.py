"""The page, in Chromium. With SEGUE_SCREENSHOT set to a path, the first test also takes the manual's picture."""

import os
import random
import time

import pytest
from playwright.sync_api import expect, sync_playwright

import segue
from tests.endpoints import config
from tests.servers import program
from tests.upstream import fail, says

MARKUP = '<img src=x onerror="window.ran = 1"><b>bold</b>'


@pytest.fixture
def browser():
    with sync_playwright() as playwright:
        sealed = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=sealed)


def chat(page, model, text):
    page.fill("#model", model)
    page.fill("#text", text)
    page.press("#text", "Enter")
    expect(page.locator("#send")).to_be_enabled()


def a_day_of_calls(client):
    rng, models = (
        random.Random(1),
        {"anthropic/claude-sonnet-5-6": 3.1, "openai/gpt-6.2-sol": 2.2, "deepseek/deepseek-flash": 0.9},
    )
    for _ in range(3000):
        model, tokens = rng.choice(list(models)), rng.randrange(500, 9000)
        record = segue.Attempt(
            time=time.time() - 60 - rng.triangular(0, 86_000, 30_000),
            model=model,
            user=f"user-{rng.randrange(4)}",
            outcome="ok",
            usage=segue.Usage(tokens, tokens // 12, tokens * 2 // 3),
            cost=tokens * models[model] ** 2 / 8e6,
            latency=models[model] * rng.lognormvariate(0, 0.5),
        )
        client.runtime.recorder.report(record)


def test_it_shows_the_figures_and_what_a_handoff_changed(browser, serve, referee, sqlite_url):
    routes = {"smart": "anthropic/claude-sonnet-5-6", "cheap": "deepseek/deepseek-flash"}
    gateway = serve(config(referee, store=sqlite_url, routes=routes))
    a_day_of_calls(gateway.segue)
    login = {"username": "", "password": gateway.new_key("ops", admin=True)}
    page, asked, problems = browser.new_page(http_credentials=login, viewport={"width": 1400, "height": 1000}), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: problems.append(error))
    page.goto(f"{gateway.url}/ui")
    expect(page.locator("#totals")).to_contain_text("3,000")
    expect(page.locator("#health")).to_contain_text("healthy")
    assert page.locator("#spend rect").count() == page.locator("#latency circle").count() > 60
    chat(page, "smart", "The order number is FACT-4711.")
    chat(page, "cheap", "Which order was it?")
    expect(page.locator("#talk li").last).to_contain_text("FACT-4711")
    expect(page.locator("#talk .change")).to_have_text(
        "reasoning: left out the reasoning of anthropic/claude-sonnet-5-6"
    )
    expect(page.locator("#calls tr").nth(1)).to_contain_text("left out the reasoning")
    if path := os.environ.get("SEGUE_SCREENSHOT"):
        page.screenshot(path=path)
    page.select_option("#by", "user")
    page.select_option("#since", "7d")
    expect(page.locator("#groups")).to_contain_text("user-3")
    assert (problems, [url for url in asked if not url.startswith(gateway.url)]) == ([], [])


def test_users_text_stays_text_and_a_failed_message_is_not_lost(browser, gateway, upstream):
    upstream.will(says(MARKUP), fail(400, "<b>No</b>"))
    page = browser.new_page()
    page.goto(f"{gateway.url}/ui/")
    chat(page, "chat/m", MARKUP)
    expect(page.locator("#talk .assistant")).to_contain_text(MARKUP)
    gateway.ask(user=MARKUP)
    page.select_option("#by", "user")
    chat(page, "chat/m", "Keep this")
    expect(page.locator("#talk .failure")).to_contain_text("<b>No</b>")
    expect(page.locator("#text")).to_have_value("Keep this")
    for table in ("#groups", "#calls"):
        expect(page.locator(table)).to_contain_text(MARKUP)
    assert (page.locator("img, b").count(), page.evaluate("window.ran")) == (0, None)
