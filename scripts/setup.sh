# Sourced by demo.sh and test.sh, from the checkout's root: installs the project with one extra into .venv.
install_project() {
    [ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
    .venv/bin/python -m pip install --quiet --editable ".[$1]"
    PATH="$PWD/.venv/bin:$PATH"
}
