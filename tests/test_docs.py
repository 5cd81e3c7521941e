"""The manual: its code runs, its configs load, its links lead somewhere, and what it quotes is in the source.

A page's Python blocks run in order in one namespace, which begins with `segue` and a `client`. The page's latest YAML
block is `segue.yaml`. A block with `<!-- not run: reason -->` on the line before it is only parsed.
"""

import ast
import asyncio
import base64
import contextlib
import functools
import json
import logging
import re
import socket
import sys
import threading
import types
from pathlib import Path

import pytest
import yaml
from msgspec import Struct
from msgspec.structs import replace

import segue
from segue.agent.mcp import McpSource
from segue.calls.runtime import Runtime
from segue.catalog import entries, facts, prices
from segue.config import cloud, load, settings
from segue.config.providers import Providers
from segue.core.secret import Secret
from segue.wire import format as formats
from tests.upstream import KEY, Upstream, call, says, whole

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^(?P<skip> *<!-- not run: .+ -->\n)?(?P<in> *)```(?P<kind>\w*)\n(?P<code>[\s\S]*?)^ *```$", re.M)
GATEWAY_PORT = 4000
DUMMIES = {"REDIS": "redis://redis.invalid", "DATABASE|POSTGRES|STORE": "postgresql://db.invalid/segue", "": KEY}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(page):
    return (ROOT / page).read_text("utf-8")


def sample(schema, root):
    """The least value that follows a JSON Schema."""
    if "$ref" in schema:
        return sample(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "enum" in schema:
        return schema["enum"][0]
    if "anyOf" in schema:
        return sample(schema["anyOf"][0], root)
    if schema.get("type") == "object":
        return {name: sample(schema["properties"][name], root) for name in schema.get("required", ())}
    return {"array": [], "boolean": True, "integer": 1, "number": 1}.get(schema.get("type"), "text")


def answer(seen):
    """Any provider: it calls the first tool that is offered, and then answers, in the schema that is asked for."""
    body = seen.body
    if seen.path.endswith("/embeddings"):
        vector = [1.0] * body.get("dimensions", 8)
        return whole({"data": [{"index": n, "embedding": vector} for n in range(len(body["input"]))]})
    if seen.path.endswith("/images/generations"):
        return whole({"data": [{"b64_json": base64.b64encode(b"\x89PNG").decode()}] * body.get("n", 1)})
    if body.get("tools") and body["messages"][-1]["role"] == "user":
        tool = body["tools"][0]["function"]
        arguments = sample(tool["parameters"], tool["parameters"])
        return says(None, call(tool["name"], arguments, f"call{len(body['messages']):05}"), finish="tool_calls")
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    if prompted := re.search(r"by this schema:\n(.*)", str(body["messages"][0]["content"])):
        schema = json.loads(prompted[1])
    return says(json.dumps(sample(schema, schema)) if schema else "Hello.")


def redirected(config, url):
    """A config whose providers are all the fake at `url`, and whose store is a file in the working directory."""
    known, providers = Providers(config), {}
    for name in known.names():
        entry = known.get(name)
        kept = ("default_model", "cheap_model", "embed_model", "image_model", "any_model", "defaults", "families")
        providers[name] = {field: getattr(entry, field) for field in kept} | {
            "api": "openai-chat" if entry.api in formats._BUILT_IN else entry.api,
            "base_url": url,
            "api_key": Secret(KEY),
            "models": entry.models,
            "apis": dict.fromkeys(entry.apis, "openai-chat"),
            "only_api": None,
            "embedded": False,
            "discover": False,
        }
        if entry.only_api:
            providers[name]["like"] = "openai"

    def at_fake(instance):
        return instance if isinstance(instance, str) else replace(instance, base_url=None)

    routes = {
        name: route if isinstance(route, str) else replace(route, instances=tuple(map(at_fake, route.instances)))
        for name, route in config.routes.items()
    }
    cache = config.response_cache and replace(config.response_cache, where="memory")
    return replace(
        config,
        providers=providers,
        routes=routes,
        store=Secret("sqlite:///segue.db"),
        redis=None,
        response_cache=cache,
    )


@contextlib.contextmanager
def gateway():
    """The port of a real gateway that serves `segue.yaml`."""
    import uvicorn

    from segue.gateway.app import Gateway

    app = Gateway(segue.Client("segue.yaml"))
    server = uvicorn.Server(uvicorn.Config(app, loop="asyncio", lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield listener.getsockname()[1]
        server.should_exit = True
        thread.join()


@pytest.fixture
def sandbox(monkeypatch, tmp_path):
    """An empty folder, in which every client reaches a fake, and only servers that this test started can be reached."""
    monkeypatch.chdir(tmp_path)
    Path("segue.yaml").touch()
    listen, connect, init = socket.socket.listen, socket.socket.connect, segue.Client.__init__
    own, strays = set(), []

    with contextlib.ExitStack() as stack:
        gateway_port = functools.cache(lambda: stack.enter_context(gateway()))

        def listening(sock, *backlog):
            own.add(sock.getsockname()[1])
            listen(sock, *backlog)

        def connecting(sock, address):
            if address[:2] == ("127.0.0.1", GATEWAY_PORT):
                address = ("127.0.0.1", gateway_port())
            if address[0] != "127.0.0.1" or address[1] not in own:
                if address[1] != GATEWAY_PORT:  # `localhost` is tried as ::1 first.
                    strays.append(address)
                raise ConnectionRefusedError(f"The docs may not reach {address}")
            connect(sock, address)

        def at_fake(client, config=None, **stores):
            config = Runtime(load(config)).snapshot.config  # This checks it as it is written.
            init(client, config if "scripted" in config.providers else redirected(config, fake.url), **stores)
            stack.callback(client.close)

        def at_own_server(name, server):
            program = settings.McpServer(command=sys.executable, args=(str(ROOT / "tests/mcp_server.py"),))
            return McpSource(name, replace(program, prefix=server.prefix))

        monkeypatch.setattr(socket.socket, "listen", listening)
        monkeypatch.setattr(socket.socket, "connect", connecting)
        monkeypatch.setattr(segue.Client, "__init__", at_fake)
        monkeypatch.setattr("segue.agent.mcp.McpSource", at_own_server)
        monkeypatch.setattr(formats, "_formats", dict(formats._formats))
        log = logging.getLogger("segue")
        monkeypatch.setattr(log, "handlers", [])
        stack.callback(log.setLevel, log.level)
        azure = types.SimpleNamespace(DefaultAzureCredential=object, get_bearer_token_provider=lambda *_: lambda: KEY)
        monkeypatch.setitem(sys.modules, "azure.identity", azure)
        fake = stack.enter_context(Upstream(answer))
        yield
    assert not strays


@each_page
def test_the_examples_run(page, sandbox, monkeypatch, caplog):
    text, names = read(page), {"__name__": "__main__", "segue": segue, "client": segue.Client()}
    for variable in re.findall(r"""(?:\$\{|environ\[")(\w+)[}"]""", text):
        monkeypatch.setenv(variable, next(value for word, value in DUMMIES.items() if re.search(word, variable)))
    for file in re.findall(r'attach\("([\w.-]+)"\)', text):
        Path(file).write_bytes(b"\x89PNG")

    for block in BLOCK.finditer(text):
        # Blank lines in front make an error's line number the page's.
        code = "\n" * text.count("\n", 0, block.start("code")) + re.sub(f"(?m)^{block['in']}", "", block["code"])
        if block["kind"] == "python":
            program = compile(code, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
            if not block["skip"] and (awaiting := eval(program, names)):
                asyncio.run(awaiting)
        elif block["kind"] == "yaml" and block["skip"]:
            yaml.compose(code)
        elif block["kind"] == "yaml":
            Path("segue.yaml").write_text(code, "utf-8")
            Runtime(load("segue.yaml")).snapshot.router.routes.list_targets()
    assert not [record.message for record in caplog.records if record.levelno >= logging.WARNING]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(page)), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", BLOCK.sub("", read(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_reference_names_every_setting():
    named = set(re.findall(r"`(?:\w+\.)?(\w+)`", BLOCK.sub("", read("docs/configuration.md"))))
    kinds = [
        kind
        for module in (settings, cloud, facts, entries, prices)
        for kind in vars(module).values()
        if isinstance(kind, type)
    ]
    missing = {
        f"{kind.__name__}.{field}"
        for kind in kinds
        if issubclass(kind, Struct) and kind is not facts.Model and ".core." not in kind.__module__
        for field in kind.__struct_fields__
        if field not in named
    }
    assert not missing


def test_the_quoted_messages_are_in_the_source():
    texts = []
    for file in ROOT.glob("src/segue/**/*.py"):
        for node in ast.walk(ast.parse(read(file))):
            if isinstance(node, ast.JoinedStr):
                texts.append("".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                texts.append(node.value)
    errors, _, messages = read("docs/troubleshooting.md").partition("## Setting up")
    quoted, source = re.findall(r"^\| `(.+?)` \|", messages, re.M), "\n".join(texts)
    assert len(quoted) > 50
    patterns = {text: ".+".join(map(re.escape, text.strip("…").split("…"))) for text in quoted}
    assert not [text for text, pattern in patterns.items() if not re.search(pattern, source)]
    for name, kind in re.findall(r"^\| `(\w+Error)` \| `(\w+)`", errors, re.M):
        assert getattr(segue, name).kind == kind
