# Sourced by demo.sh and test.sh, from the checkout's root: installs the project with one extra into .venv.
install_project() {
    # pip comes last, so a .venv without it was left by an attempt that failed.
    if [ ! -x .venv/bin/pip ]; then
        local python="${PYTHON:-python3}"
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "napari-fcm needs Python 3.11 or later, which $python is not. Name one, as in PYTHON=python3.12." >&2
            exit 1
        fi
        "$python" -m venv .venv
        echo "Installing into .venv, which takes a few minutes." >&2
    fi
    .venv/bin/python -m pip install --quiet --editable ".[$1]"
    PATH="$PWD/.venv/bin:$PATH"
}
