#!/bin/sh
# Runs the tests at one end of the versions that pyproject.toml allows. Further arguments go to pytest.
#
#   oldest   the oldest Python, each declared dependency at its lower bound, and the oldest Redis
#   newest   the newest Python and dependencies, and Valkey
#   beside   as newest, but with the newest NEIGHBOURS, which users often have, and which may hold our dependencies back
#
# Pythons and servers come from conda-forge. Where it has no such server, OLDEST_SERVER or NEWEST_SERVER names the program.
# The environments are kept in MATRIX, and brought up to date on each run.
set -eu
cd "$(dirname "$0")/.."
NEIGHBOURS="transformers datasets datatrove pandas scikit-learn"
end=${1:-}
case $end in
oldest)
    python=python=$(sed -n 's/^requires-python = ">=\([0-9.]*\).*/\1/p' pyproject.toml)
    resolution=lowest-direct program=redis-server package=redis-server=6.2 server=${OLDEST_SERVER:-} variable=OLDEST_SERVER
    ;;
newest | beside)
    python=python
    resolution=highest program=valkey-server package=valkey-server server=${NEWEST_SERVER:-} variable=NEWEST_SERVER
    ;;
*)
    echo "usage: $0 oldest|newest|beside [PYTEST ARGUMENTS]" >&2
    exit 2
    ;;
esac
shift

fail() { echo "$1" >&2 && exit 1; }
conda=$(command -v micromamba || command -v conda) || fail "This needs micromamba or conda on PATH."
create() { "$conda" create --quiet --yes --override-channels --channel conda-forge --prefix "$@" >/dev/null; }

mkdir -p "${MATRIX:=.matrix}/$end"
folder=$(cd "$MATRIX/$end" && pwd)
bin=$folder/venv/bin

if [ -z "$server" ]; then
    server=$folder/server/bin/$program
    [ -x "$server" ] || create "$folder/server" "$package" ||
        fail "conda-forge gave no $package for this machine. Install it another way, and set $variable to the program."
fi
server=$(command -v "$server") || fail "$variable names no program."

[ -x "$folder/python/bin/python" ] || create "$folder/python" "$python" pip
[ -x "$folder/python/bin/uv" ] || "$folder/python/bin/python" -m pip install --quiet --root-user-action=ignore uv
uv() { "$folder/python/bin/uv" --quiet "$@"; }
[ -x "$bin/python" ] || uv venv --python "$folder/python/bin/python" "$folder/venv"

# The neighbours are resolved alone, so that a bound of ours is a conflict and not a reason to take older ones.
: >"$folder/neighbours.txt"
if [ "$end" = beside ]; then
    printf '%s\n' $NEIGHBOURS | uv pip compile --python "$bin/python" --no-deps --upgrade - --output-file "$folder/neighbours.txt"
fi

# What users install is pinned first, so that the test tools, which have no lower bounds, can't move it.
uv pip compile --python "$bin/python" --resolution "$resolution" --upgrade --extra dashboard --extra s3 pyproject.toml \
    "$folder/neighbours.txt" --output-file "$folder/versions.txt"
uv pip install --python "$bin/python" --upgrade --exact --compile-bytecode --requirement "$folder/versions.txt" --editable '.[dev]'
"$folder/python/bin/python" -m pip --python "$bin/python" check
[ "$end" != beside ] || "$bin/python" -c 'from transformers import AutoTokenizer'

# The product and the tests look for this name first. It stays out of the venv, which tests take for a PATH without one.
mkdir -p "$folder/path"
ln -sf "$server" "$folder/path/redis-server"
echo "$end: $("$bin/python" --version); $("$server" --version | cut -d' ' -f1-3); the packages in $folder/versions.txt"
PATH=$folder/path:$bin:$PATH exec "$bin/pytest" "$@"
