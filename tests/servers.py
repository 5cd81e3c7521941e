"""Real servers for the tests. Each is started on a free loopback port, at most once per pytest process."""

import asyncio
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

SERVICES = Path(__file__).parent.parent / ".services" / "bin"
_databases = itertools.count()


def unavailable(reason):
    """Skip the test, or fail it where SEGUE_REQUIRE_SERVERS is set."""
    (pytest.fail if os.environ.get("SEGUE_REQUIRE_SERVERS") else pytest.skip)(reason)


def program(name):
    found = shutil.which(name, path=os.pathsep.join([str(SERVICES), *os.get_exec_path()]))
    if not found:
        unavailable(f"{name} is not installed. Run scripts/install_services.sh.")
    return Path(found).resolve()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def launch(command, ready, log, **options):
    """Start a server, and wait until its log says `ready`."""
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=log.parent, **options)
    deadline = time.monotonic() + 60
    while ready not in log.read_text():
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            process.wait()
            pytest.fail(f"{command[0]} did not start:\n{log.read_text()}")
        time.sleep(0.02)
    return process


class RedisServer:
    """A Redis of one's own: `with RedisServer(folder) as server`. After `kill`, `start` brings it back on its port."""

    def __init__(self, folder, *options):
        self.folder, self.options, self.port = folder, options, free_port()
        self.url = f"redis://127.0.0.1:{self.port}"

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self.options]
        self.process = launch([program("redis-server"), *options], "Ready to accept", self.folder / "redis.log")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


@pytest.fixture
def private_redis(tmp_path):
    """A running `RedisServer` that the test may kill and start."""
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), "--databases", "4096") as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """An empty Redis database."""
    return f"{redis_server.url}/{next(_databases)}"


@pytest.fixture(scope="session")
def postgres_server():
    initdb, postgres, port = program("initdb"), program("postgres"), free_port()
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's own temporary folder.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="segue-postgres-") as folder:
        if user:
            shutil.chown(folder, **user)
        setup = [initdb, "-D", "data", "-U", "segue", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(setup, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)
        command = [postgres, "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-c", "fsync=off"]
        with launch(command, "ready to accept connections", Path(folder, "log"), **user) as process:
            yield f"postgresql://segue@127.0.0.1:{port}"
            process.send_signal(signal.SIGQUIT)


@pytest.fixture
def postgres_url(postgres_server, connected):
    """An empty PostgreSQL database."""
    import asyncpg

    async def administer(statement):
        connection = await asyncpg.connect(f"{postgres_server}/postgres")
        await connection.execute(statement)
        await connection.close()

    name = f"test_{next(_databases)}"
    asyncio.run(administer(f"CREATE DATABASE {name}"))
    yield f"{postgres_server}/{name}"
    for client in connected:  # A ledger that finds its database gone keeps trying, far into later tests.
        client.close()
    asyncio.run(administer(f"DROP DATABASE {name} WITH (FORCE)"))


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/segue.db"


@pytest.fixture
def memory_url():
    return "memory://"


@pytest.fixture(params=["memory", "sqlite", "postgres", "redis"])
def store_url(request):
    """An empty store of each kind."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["sqlite", "postgres", "redis"])
def shared_store_url(request):
    """An empty store of each kind that processes can share."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """An empty SQL database of each kind."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def embedded():
    """The running `Server` of the smallest embedded model. Tests share its process."""
    from segue import local
    from segue.core.errors import ConfigError

    try:
        return local.serve(local.FALLBACK)
    except ConfigError as error:
        if isinstance(error, local.Unavailable) or "`local` extra" in str(error):
            unavailable(str(error))
        raise


@pytest.fixture(scope="session")
def ollama_url():
    """An Ollama that serves the smallest embedded model as `tiny`."""
    from segue import local
    from segue.local.hub import locate

    ollama, address = program("ollama"), f"127.0.0.1:{free_port()}"
    try:
        weights = locate(local.FALLBACK)
    except local.Unavailable as error:
        unavailable(str(error))
    with tempfile.TemporaryDirectory(prefix="segue-ollama-") as folder:
        settings = {"OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1", "OMP_WAIT_POLICY": "passive"}
        env = settings | {"HOME": folder, "PATH": os.defpath}
        # By default it takes a thread for each core of the host, however few the tests may use.
        Path(folder, "Modelfile").write_text(f'FROM "{weights}"\nPARAMETER num_thread 1\n')
        with launch([ollama, "serve"], "Listening on", Path(folder, "log"), env=env) as process:
            try:
                subprocess.run([ollama, "create", "tiny"], cwd=folder, env=env, check=True, capture_output=True)
                yield f"http://{address}"
            finally:
                process.terminate()


@pytest.fixture(scope="session")
def embedder():
    """Fetches the embedding model, before any test points the hub's client elsewhere."""
    from segue import local
    from segue.local.embedder import embed

    try:
        embed("Xenova/all-MiniLM-L6-v2", ["Hello"], False)
    except local.Unavailable as error:
        unavailable(str(error))
