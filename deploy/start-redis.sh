#!/bin/sh
# Starts the server with the redis.conf beside this script and the password in CLUSTER_PASSWORD.
# The password goes by standard input, since any user can read a process's arguments.
set -eu

password=${CLUSTER_PASSWORD:-}
case $password in
    *[!A-Za-z0-9_-]*) password= ;; # it must stand unquoted in a URL and in a line of settings
esac
if [ ${#password} -lt 16 ]; then
    echo "CLUSTER_PASSWORD must be 16 or more letters and digits; make one with: openssl rand -hex 24" >&2
    exit 2
fi

exec "$(command -v redis-server || echo valkey-server)" "$(dirname "$0")/redis.conf" "$@" - <<END
requirepass $password
END
