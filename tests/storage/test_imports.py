"""Every program imports `segue.storage` when it starts, so it must not bring in backends that are not in use."""

import subprocess
import sys


def test_no_database_backend_is_imported_until_it_is_used():
    code = "import sys, segue.storage; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    backends = ("sql", "sqlite", "sqlite3", "postgres", "asyncpg", "redis", "numpy")
    assert [module for module in modules if module.rpartition(".")[2] in backends] == []
