import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from napari_fcm import segment
from napari_fcm.engine.deep.weights import NETWORK, REVISION

DOWNLOAD = """
from napari_fcm.engine.compute import reporting
from napari_fcm.engine.deep.weights import download_weights
with reporting(print):
    download_weights()
"""


@pytest.fixture
def hub(tmp_path):
    """A stand-in for the hub on this computer, which records its requests. `run` starts Python against it."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append((self.command, self.path, str(self.headers).lower()))
            self.send_response(server.status)
            for name, value in {"ETag": "1", "X-Repo-Commit": REVISION, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(body)

    def run(*arguments, **variables):
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "home")}
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "NAPARI_FCM_WEIGHTS"))}
        environment = kept | own | {"no_proxy": "127.0.0.1"} | variables
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)

    body = bytes(25 * 2**20)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.run = [], 200, run
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_download_shows_progress_and_sends_nothing_but_its_request(hub):
    done = hub.run("-c", DOWNLOAD, HF_TOKEN="made-up")
    assert any(0 < float(fraction) < 1 for fraction in done.stdout.split()), done.stderr
    assert {path for _, path, _ in hub.requests} == {f"/{NETWORK}/resolve/{REVISION}/model.safetensors"}
    assert not any("torch" in headers or "made-up" in headers for _, _, headers in hub.requests)
    hub.requests.clear()
    assert hub.run("-c", DOWNLOAD).returncode == 0 and not hub.requests


def test_the_command_downloads_into_a_named_folder_or_says_what_to_do(hub, tmp_path):
    hub.status = 404
    done = hub.run("-m", "napari_fcm", "weights")
    assert done.returncode == 1 and "set NAPARI_FCM_WEIGHTS" in done.stderr and "Traceback" not in done.stderr
    hub.status = 200
    done = hub.run("-m", "napari_fcm", "weights", NAPARI_FCM_WEIGHTS=str(tmp_path / "named"))
    assert done.stdout.strip() == str(tmp_path / "named/model.safetensors"), done.stderr


def test_a_named_folder_must_hold_the_right_file(weights, model, stripes, tmp_path, monkeypatch):
    image, truth = stripes.draw(5)
    monkeypatch.setenv("NAPARI_FCM_WEIGHTS", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="run `napari-fcm weights`"):
        segment(image, model=model)
    (tmp_path / "model.safetensors").write_bytes(b"another network")
    with pytest.raises(ValueError, match="is damaged, or is not revision"):
        segment(image, model=model)
    shutil.copy(weights, tmp_path / "model.safetensors")
    assert np.mean(segment(image, model=model).labels == truth) > 0.85
