"""`segue doctor`."""

import re

from tests.servers import free_port
from tests.upstream import HANG, KEY, Upstream, fail, says, whole


def sections(done):
    return {section.split()[1]: section for section in re.split(r"\n(?=ok|FAIL)", done.stdout)}


def test_it_tries_what_is_set_up_and_nothing_else(command, upstream, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    providers = {"deepseek": {"base_url": upstream.url}, "own": {"base_url": upstream.url}}
    command.configure({"providers": providers, "purposes": {"main": "deepseek/deepseek-v4-pro"}})
    upstream.will(lambda seen: says() if seen.method == "POST" else whole({"data": []}))
    found = sections(command("doctor"))
    assert list(found) == ["config", "deepseek/deepseek-v4-pro", "own/*", "store"]
    report = found["deepseek/deepseek-v4-pro"]
    assert all(words in report for words in (upstream.url, "none (loopback)", "from DEEPSEEK_API_KEY", " ms"))
    assert len(upstream.seen) == 2


def test_each_failure_is_explained_after_one_try_without_the_key(command, upstream, tmp_path):
    upstream.will(fail(401, f"Wrong key {KEY}"))
    dead = f"127.0.0.1:{free_port()}"
    with Upstream(says(delay=HANG)) as silent:
        providers = {
            "refused": {"base_url": upstream.url, "api_key": KEY},
            "silent": {"base_url": silent.url, "default_model": "m"},
            "proxied": {"base_url": upstream.url, "default_model": "m", "proxy": f"http://ada:hunter22@{dead}"},
            "unset": {"base_url": upstream.url, "api_key": "${NOT_SET}"},
        }
        command.configure({"providers": providers, "store": f"sqlite:///{tmp_path}", "redis": f"redis://{dead}"})
        done = command("doctor", "--timeout", "1.5", status=1)
    found = sections(done)
    assert "Check the key" in found["refused/*"] and "No answer within" in found["silent/m"]
    assert "Cannot reach" in found["proxied/m"] and "from providers.proxied.proxy" in found["proxied/m"]
    assert "NOT_SET" in found["unset/*"] and "6 checks failed" in done.stdout
    assert len(upstream.seen) == 1 and not re.search(f"{KEY}|hunter22", done.stdout + done.stderr)
