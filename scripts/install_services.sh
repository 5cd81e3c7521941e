#!/bin/sh
# Installs Redis, PostgreSQL, pgvector and Ollama for the tests, which find them in .services/bin. Needs micromamba.
set -eu
cd "$(dirname "$0")/.."

prefix="$PWD/.services/env"
# PostgreSQL refuses to run as root, and the user that runs it instead may be unable to enter the checkout.
[ "$(id -u)" != 0 ] || prefix=/opt/segue-services

if [ ! -e "$prefix/.complete" ] || [ ! -e "$prefix/bin/ollama" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "micromamba is missing. Install it, or put redis-server, initdb, postgres and ollama on PATH." >&2
        exit 1
    fi
    umask 022
    rm -rf "$prefix"
    micromamba create -y -q -p "$prefix" -c conda-forge redis-server postgresql pgvector 'ollama=*=cpu*'
    touch "$prefix/.complete"
fi
mkdir -p .services
ln -sfn "$prefix/bin" .services/bin
