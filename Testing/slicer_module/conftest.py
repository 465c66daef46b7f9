import os
from pathlib import Path

import pytest
from host.application import Host

from GraphSegLib.evaluation.phantoms import make_phantom


@pytest.fixture(scope="session")
def application():
    host = Host()
    yield host
    host.widget.cleanup()


@pytest.fixture
def host(application):
    """An empty scene and a fresh panel. Errors that Slicer would only print fail the test."""
    application.scene.Clear(0)
    application.load_module()
    application.take_errors()
    yield application
    application.pump()
    assert application.take_errors() == []


@pytest.fixture(scope="session")
def model_file(volume_model, tmp_path_factory):
    volume_model.save(path := tmp_path_factory.mktemp("model") / "organ é.gsm")
    return str(path)


@pytest.fixture
def phantom():
    return make_phantom(50, 3, 3.5)


@pytest.fixture
def volume(host, phantom):
    from GraphSegSlicer.scene import views, volumes

    views.showVolume(node := volumes.addVolume(host.scene, phantom.image, "CT"))
    return node


@pytest.fixture
def data():
    return Path(os.environ["GRAPHSEG_DATA"])
