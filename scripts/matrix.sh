#!/bin/sh
# Checks one end of what pyproject.toml allows. Further arguments go to pytest.
#
#   oldest      the oldest Python, each declared dependency at its lower bound, and the oldest Redis
#   newest      the newest Python and dependencies, and Valkey
#   beside      as newest, but with the newest NEIGHBOURS, which users often have, and which may hold our dependencies back
#   x86-avx2    the tests in kernel_tests.txt, which reach every package of kernels, on an emulated x86-64 processor with AVX2
#   x86-sse     the same on one without
#   intel-mac   the versions that pip would choose on an Intel Mac all have wheels
#
# Pythons and servers come from conda-forge. Where it has no such server, OLDEST_SERVER or NEWEST_SERVER names the program.
# The environments are kept in MATRIX, and brought up to date on each run.
set -eu
cd "$(dirname "$0")/.."
NEIGHBOURS="transformers datasets datatrove pandas scikit-learn"
OLDEST_PYTHON=$(sed -n 's/^requires-python = ">=\([0-9.]*\).*/\1/p' pyproject.toml)

fail() { echo "$1" >&2 && exit 1; }
create() { "$conda" create --quiet --yes --override-channels --channel conda-forge --prefix "$@" >/dev/null; }
uv() { "$matrix/uv/bin/uv" --quiet "$@"; }

# Sets `folder` and `bin` for the environment of this name, and installs uv.
prepare() {
    conda=$(command -v micromamba || command -v conda) || fail "This needs micromamba or conda on PATH."
    mkdir -p "${MATRIX:=.matrix}/$1"
    matrix=$(cd "$MATRIX" && pwd)
    folder=$matrix/$1 bin=$matrix/$1/venv/bin
    [ -x "$matrix/uv/bin/python" ] || create "$matrix/uv" python pip
    [ -x "$matrix/uv/bin/uv" ] || "$matrix/uv/bin/python" -m pip install --quiet --root-user-action=ignore uv
}

versions() {
    prepare "$end"
    if [ -z "$server" ]; then
        server=$folder/server/bin/$program
        [ -x "$server" ] || create "$folder/server" "$package" ||
            fail "conda-forge gave no $package for this machine. Install it another way, and set $variable to the program."
    fi
    server=$(command -v "$server") || fail "$variable names no program."

    [ -x "$folder/python/bin/python" ] || create "$folder/python" "$python" pip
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
    PATH=$folder/path:$bin:$PATH exec "$bin/pytest" -n 4 --fresh "$@"
}

emulated() {
    command -v qemu-x86_64 >/dev/null || fail "This needs Linux and qemu-x86_64: apt install qemu-user libc6-amd64-cross"
    prepare x86
    python=$folder/python/bin/python compiler=$folder/compiler/bin/python
    [ -x "$python" ] || CONDA_SUBDIR=linux-64 CONDA_OVERRIDE_GLIBC=2.28 create "$folder/python" "python=$OLDEST_PYTHON" libstdcxx
    [ -x "$compiler" ] || create "$folder/compiler" "python=$OLDEST_PYTHON"

    # Python takes this script for its executable, so the processes that it starts are emulated too. The exception is the
    # compiler of our kernels, which would take half an hour: the same numba runs natively, and compiles for TARGET.
    [ "$(uname -m)" = x86_64 ] && libraries=/ || libraries=/usr/x86_64-linux-gnu
    cat >"$python-emulated" <<END
#!/bin/sh
case "\$*" in "-P -m cluster.native.compiler cluster."*)
    [ -n "\${EMULATE_COMPILER:-}" ] || PYTHONPATH="$PWD" exec "$compiler" "\$@" --object \$TARGET
esac
exec qemu-x86_64 -L $libraries -E LD_LIBRARY_PATH="$folder/python/lib" -0 "\$0" "$python" "\$@"
END
    chmod +x "$python-emulated"
    [ -x "$bin/python" ] || "$python-emulated" -m venv --without-pip "$folder/venv"
    uv pip install --python "$bin/python" --upgrade --exact --editable '.[matrix]' hypothesis pytest pytest-timeout pytest-xdist sentencepiece
    uv pip freeze --python "$bin/python" | grep -E '^(llvmlite|numba|numpy)==' |
        uv pip install --python "$compiler" --requirement -

    # Without bytecode, each emulated process would take a minute to start.
    unset PYTHONDONTWRITEBYTECODE
    TARGET=$("$bin/python" -c 'from cluster.native.library import host; print(*host())')
    case $TARGET in x86_64-*" $processor "*) ;; *) fail "The kernels would be compiled for $TARGET, not for $processor." ;; esac
    export TARGET XDG_CACHE_HOME="$folder/cache"
    echo "$end: $("$bin/python" --version); kernels for $TARGET"
    PATH=$bin:$PATH exec "$bin/pytest" --timeout 3600 @scripts/kernel_tests.txt "$@"
}

# pip takes the newest version even if it must be built from source, so being able to resolve to wheels is not enough.
intel_mac() {
    prepare "$end"
    resolve() {
        uv pip compile --python "$matrix/uv/bin/python" --python-version "$python" --python-platform x86_64-apple-darwin \
            --no-header --no-annotate --upgrade $(printf -- '--extra %s ' $extras) pyproject.toml "$@"
    }
    extras="dashboard s3 gcs azure matrix"
    for python in 3.11 3.12 3.13; do
        resolve --output-file "$folder/newest.txt"
        resolve --output-file "$folder/wheels.txt" --only-binary :all:
        diff "$folder/newest.txt" "$folder/wheels.txt" || fail "With Python $python, the versions marked < have no wheel; cap them."
    done
    echo "$end: every package has a wheel"
}

end=${1:-}
[ $# = 0 ] || shift
case $end in
oldest)
    python=python=$OLDEST_PYTHON
    resolution=lowest-direct program=redis-server package=redis-server=6.2 server=${OLDEST_SERVER:-} variable=OLDEST_SERVER
    versions "$@"
    ;;
newest | beside)
    python=python
    resolution=highest program=valkey-server package=valkey-server server=${NEWEST_SERVER:-} variable=NEWEST_SERVER
    versions "$@"
    ;;
x86-avx2)
    # Under QEMU 7.2, the AVX2 code of numpy's argsort leaves arrays unsorted. This turns off only numpy's use of AVX2.
    processor=x86-64-v3 && export QEMU_CPU=max NPY_DISABLE_CPU_FEATURES=X86_V3
    emulated "$@"
    ;;
x86-sse)
    processor=generic && export QEMU_CPU=Nehalem
    emulated "$@"
    ;;
intel-mac) intel_mac ;;
*)
    echo "usage: $0 oldest|newest|beside|x86-avx2|x86-sse|intel-mac [PYTEST ARGUMENTS]" >&2
    exit 2
    ;;
esac
