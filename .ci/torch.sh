#!/usr/bin/env bash
# Tests the extras that need torch. It comes after scripts/test.sh, so the other checks show that nothing else needs it.
set -euo pipefail
cd "$(dirname "$0")/.."
python=.venv/bin/python
"$python" -m pip install --quiet torch==2.13.0
"$python" -m pip install --quiet --editable ".[brain,deep]"
"$python" -c "import deepbet, huggingface_hub, safetensors" # The tests would be skipped without them.
"$python" -m pytest -q tests/brain/test_extraction.py tests/deep
xvfb-run --auto-servernum "$python" -m pytest -q tests/widgets/test_strokes.py -k deep_features
