"""Configs as people write them, and errors that say what to change."""

import logging

import pytest

import segue
from segue.config import load

CLEAN = """\
providers:
  deepseek: {api_key: ${TEST_KEY}}
  corp:
    base_url: "http://${TEST_HOST}:${TEST_PORT:-80}/v1"
    overseas: no
    models:
      qwen-72b: {window: 32_768, price: {input: 0.4, output: 1.2}}
routes:
  smart:
    instances:
      - {model: corp/qwen-72b, rpm: "${TEST_RPM}", api_key: 007}
    params: {reasoning: off}
  auto: {rules: [{keywords: [404, 代码], use: smart}, {use: deepseek/deepseek-flash}]}
proxy: {mode: off}
purposes:
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    for name, value in {"TEST_KEY": "sk-secret: #1", "TEST_HOST": "localhost", "TEST_RPM": "60"}.items():
        monkeypatch.setenv(name, value)

    def read(text, encoding="utf-8"):
        (tmp_path / "segue.yaml").write_bytes(text.encode(encoding))
        return segue.Client(tmp_path / "segue.yaml").config

    return read


def test_values_are_read_as_they_were_meant(read):
    config = read(CLEAN)
    assert config.providers["deepseek"]["api_key"] == "sk-secret: #1"
    assert (config.providers["corp"]["base_url"], config.providers["corp"]["overseas"]) == (
        "http://localhost:80/v1",
        False,
    )
    assert config.providers["corp"]["models"]["qwen-72b"]["window"] == 32768
    smart = config.routes["smart"]
    assert (smart.instances[0].rpm, smart.instances[0].api_key, smart.params) == (60, "007", {"reasoning": "off"})
    assert (config.routes["auto"].rules[0].keywords, config.proxy.mode) == (("404", "代码"), "off")
    assert "sk-secret" not in repr(config)


def test_a_bom_crlf_and_chinese_comments_change_nothing(read):
    saved = ("# 配置：${未设置}\n" + CLEAN.replace("routes:", "routes:  # 路由")).replace("\n", "\r\n")
    assert read(saved, "utf-8-sig") == read(CLEAN)
    assert read("# 空\n") == load({})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rotes: {}", "rotes: unknown key. Did you mean routes?"),
        ("providers: {openai: {apikey: k}}", "providers.openai.apikey: unknown key. Did you mean api_key?"),
        (
            "providers: {openai: {models: {m: {windw: 1}}}}",
            "providers.openai.models.m.windw: unknown key. Did you mean window?",
        ),
        ("providers: {openai: {models: {m: {price: {input: 1}}}}}", "providers.openai.models.m.price needs `output`"),
        ("providers: {deepsek: {api_key: k}}", "Did you mean deepseek?"),
        ("providers: {a: {like: opnai}}", "providers.a.like: Unknown provider opnai. Did you mean openai?"),
        ("providers: {a: {like: b}, b: {like: a}}", "circle"),
        (
            "providers: {openai: {api: openai_chat}}",
            "providers.openai.api: Unknown api openai_chat. Did you mean openai-chat?",
        ),
        (
            "routes: {a: {model: openai/x, strategy: fast}}",
            "routes.a.strategy: 'fast' is not allowed. Did you mean fastest?",
        ),
        ("routes: {a: {instances: [{model: openai/x, rpm: 0}]}}", "routes.a.instances[0].rpm: expected `int` >= 1"),
        ("routes: {a: {instances: [{rpm: 1}]}}", "routes.a.instances[0]: missing required key 'model'"),
        ("routes: {a: {model: openai/x, params: {temprature: 1}}}", "Did you mean temperature?"),
        ("routes: {a: {model: openai/x, fallbacks: [b]}, b: {split: {a: 1}}}", "Routes go in a circle: a -> b -> a"),
        ("routes: {a: b, b: a}", "circle"),
        ("routes: {a: {}}", "routes.a needs exactly one of"),
        ("routes: {a: {rules: [{regex: '(', use: openai/x}]}}", "routes.a.rules[0].regex"),
        ("routes: {smart: openai/x}\npurposes: {main: smrt}", "purposes.main: 'smrt' is neither a route nor"),
        ("retry: {attempts: many}", "retry.attempts: expected `int`"),
        ("retry: {attempts: ${TEST_UNSET}}", "retry.attempts needs the variable TEST_UNSET"),
        ("retry: {}\nretry: {}", "line 2: retry is given twice"),
        ("providers:\n\topenai: {api_key: sk-secret}", "line 2"),
        ("providers: {openai: {api_key：sk-secret}}", "providers.openai.api_key: unknown key. Put an ASCII colon"),
        ("- a", "must be a mapping"),
        ("a: &a [*a]", "nested too deeply"),
        ("a: " + "[" * 5000, "nested too deeply"),
        ("\n".join(f"k{n}: &k{n} [{f'*k{n - 1},' * 9 if n else 1}]" for n in range(12)), "more than 200,000 values"),
    ],
    ids=range(26),
)
def test_a_wrong_config_says_where_and_what(read, text, message):
    with pytest.raises(segue.ConfigError) as caught:
        read(text)
    assert message in str(caught.value)
    assert "sk-secret" not in str(caught.value)


def test_another_encoding_or_a_missing_file_is_named(read, tmp_path):
    with pytest.raises(segue.ConfigError, match="Save it as UTF-8"):
        read("# 配置\n", "gbk")
    with pytest.raises(segue.ConfigError, match="No such file"):
        segue.Client(tmp_path / "absent.yaml")


def test_an_unset_variable_fails_only_where_it_is_used(connect, upstream, monkeypatch):
    routes = {"r": {"model": "chat/m", "fallbacks": ["late/m"]}, "unused": "${TEST_MODEL}"}
    client = connect(
        upstream.config(providers={"late": {"api_key": "${TEST_LATE}"}}, routes=routes, store="${TEST_STORE}")
    )
    assert client.chat("Hi", model="r").text == "ok"
    with pytest.raises(segue.ConfigError, match="TEST_LATE"):
        client.chat("Hi", model="late/m")
    monkeypatch.setenv("TEST_LATE", "now-set")
    client.chat("Hi", model="late/m")
    assert upstream.seen[-1].key == "now-set"


def test_the_working_directory_is_never_searched(tmp_path, monkeypatch):
    (tmp_path / "segue.yaml").write_text("retry: {attempts: 99}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SEGUE_CONFIG")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    assert load().retry.attempts == 6
    monkeypatch.setenv("SEGUE_CONFIG", "segue.yaml")
    assert load().retry.attempts == 99


def test_a_missing_key_or_model_says_how_to_set_it(connect, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "for-downloads")
    with pytest.raises(
        segue.ConfigError, match=r"No key for deepseek\. Set DEEPSEEK_API_KEY, or providers\.deepseek\.api_key"
    ):
        connect().chat("Hi", model="deepseek/deepseek-flash")
    with pytest.raises(segue.ConfigError, match="No model was named"):
        connect().chat("Hi")
    with pytest.raises(segue.ConfigError, match="anthropic/claude-sonnet-5-6"):
        connect().chat("Hi", model="claude-sonnet-5-6")


def test_an_unlisted_model_works_with_one_warning_and_no_price(connect, upstream, caplog):
    providers = {"deepseek": {"base_url": upstream.url, "api_key": "k"}}
    client = connect(providers=providers)
    with caplog.at_level(logging.WARNING, "segue"):
        assert [client.chat("Hi", model="deepseek/deepseek-flsh").cost for _ in range(2)] == [None, None]
    assert len(caplog.records) == 1
    assert "deepseek-flash" in caplog.text
    assert client.chat("Hi", model="deepseek/deepseek-flash").cost > 0
    with pytest.raises(segue.ConfigError, match="not in the catalogue"):
        connect(providers=providers, allow_unlisted=False).chat("Hi", model="deepseek/deepseek-flsh")


def test_one_fact_of_a_listed_model_can_be_overridden(connect):
    name = "anthropic/claude-sonnet-5-6"
    listed = connect().models("anthropic")[name]
    own = connect(providers={"anthropic": {"models": {"claude-sonnet-5-6": {"window": 5000}}}}).models("anthropic")[
        name
    ]
    assert (own.window, own.price, own.binds_thinking) == (5000, listed.price, True)


def test_a_route_cannot_book_a_call():
    with pytest.raises(segue.ConfigError, match=r"routes\.r\.params\.user"):
        segue.Client({"routes": {"r": {"model": "openai/gpt-6.2-sol", "params": {"user": "ada"}}}})
