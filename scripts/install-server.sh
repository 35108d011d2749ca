#!/bin/sh
# Installs a Redis server with the system's package manager, unless one is on PATH.
set -e
has() { command -v "$1" >/dev/null; }

if has redis-server || has valkey-server; then
    exit 0
elif has apt-get && { [ "$(id -u)" = 0 ] || has sudo; }; then
    [ "$(id -u)" = 0 ] || sudo=sudo
    echo "Installing redis-server with apt" >&2
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq redis-server >/dev/null
elif has brew; then
    brew install redis
elif has conda; then
    conda install -y -c conda-forge redis-server
else
    echo "No Redis server is on PATH. Install redis-server or valkey-server with your package manager, and try again." >&2
    exit 1
fi
