"""--face-model ict, against a stand-in for its makers' site."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import yaml

import face3d
from accelvision_common.errors import UserError
from face3d.morphable import download
from face3d.morphable.sources import read_face_model
from tests.face3d.support import cli, faces_in, tiny_model, train
from tests.face3d.test_face_models import write_kit

MODEL = tiny_model()


@pytest.fixture
def site(monkeypatch):
    """The requests that it has had."""
    folder, requests = Path("source/ICT-FaceKit-da5f95a/FaceXModel"), []
    write_kit(folder, MODEL, np.arange(68), 68, [" ".join(map(str, triangle)) for triangle in MODEL.triangles + 1])
    monkeypatch.setattr(download, "_SHA256", download.folder_digest(folder))
    (folder.parent / "README.md").write_text("which is no part of the hash")
    shutil.make_archive("site/kit", "zip", "source")

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=Path("site").absolute())) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ACCELVISION_ICT_URL", f"http://127.0.0.1:{server.server_port}/kit.zip")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
        yield requests
        server.shutdown()


def test_it_is_fetched_once_for_training_and_fitting(site, photos):
    run = train(photos, "run", "--face-model", "ict", "--steps", 1)
    assert yaml.safe_load((run / "config.yaml").read_text())["face_model"] == "ict"
    np.testing.assert_allclose(face3d.load(run).scene.model.exp_basis, MODEL.exp_basis, atol=1e-4)
    cli("fit", "--face-model", "ict", "--input", photos / "val" / "0.png", "--output", "out", "--formats", "mat")
    assert len(faces_in("out/0.json")) == 1
    assert site == ["/kit.zip"]


def tampered():
    with Path("source/ICT-FaceKit-da5f95a/FaceXModel/smile.obj").open("a") as file:
        file.write("\n")
    shutil.make_archive("site/kit", "zip", "source")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (tampered, "its hash differs"),
        (lambda: Path("site/kit.zip").write_bytes(Path("site/kit.zip").read_bytes()[:-99]), "could not be fetched"),
        (lambda: Path("site/kit.zip").unlink(), "404"),
    ],
)
def test_a_bad_download_is_refused_and_leaves_nothing(site, damage, message):
    damage()
    with pytest.raises(UserError, match=message):
        read_face_model(Path("ict"))
    assert [path for path in Path("cache/accelvision").iterdir() if path.suffix != ".lock"] == []


def test_a_folder_of_that_name_comes_first(site):
    Path("source/ICT-FaceKit-da5f95a").rename("ict")
    assert read_face_model(Path("ict")).expression_names == MODEL.expression_names
    assert site == []
