import os

# As the command line does; BLAS threads only fight our own.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from support.datasets import write_dataset, write_thirds

import GraphSegLib as gs
from GraphSegLib.cli.main import main


def pytest_configure(config):
    """Give each of xdist's workers cores of its own, since threads that outnumber the cores slow training by half."""
    if hasattr(config, "workerinput") and hasattr(os, "sched_setaffinity"):
        cores, workers = sorted(os.sched_getaffinity(0)), config.workerinput["workercount"]
        number = int(config.workerinput["workerid"].removeprefix("gw"))
        os.sched_setaffinity(0, cores[number % len(cores) :: workers])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests of a trained model on one worker, so that it is trained once."""
    for item in items:
        if model := next((name for name in ("volume_model", "slice_model") if name in item.fixturenames), None):
            item.add_marker(pytest.mark.xdist_group(model))


@pytest.fixture(scope="session")
def volumes(tmp_path_factory):
    """Six 3D phantoms, labelled 1 in the organ."""
    return write_dataset(tmp_path_factory.mktemp("volumes"), range(6), ndim=3, spacing=3.5, labels=[1])


@pytest.fixture(scope="session")
def volume_model(volumes):
    return gs.train(volumes, label="organ", effort=0.25)


@pytest.fixture(scope="session")
def slices(tmp_path_factory):
    """Eight 2D phantoms with two touching regions and named points."""
    return write_dataset(tmp_path_factory.mktemp("slices"), range(8), labels=[1, 2], points=True)


@pytest.fixture(scope="session")
def slice_model(slices):
    return gs.train(slices, label=["1=organ", "2=neighbour"], effort=0.06)


@pytest.fixture(scope="session")
def subdivision_file(tmp_path_factory):
    """Divides the phantom's organ into three parts."""
    folder = write_thirds(tmp_path_factory.mktemp("thirds"), range(6))
    gs.train_subdivision(folder, folder / "thirds.gsm", scheme=folder / "scheme.json", effort=0.05)
    return folder / "thirds.gsm"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, volume_model):
    """Run a command in an empty folder that holds organ.gsm; return what it prints."""
    monkeypatch.chdir(tmp_path)
    volume_model.save("organ.gsm")

    def run(*words, status=0):
        assert main([str(word) for word in words]) == status, capsys.readouterr()
        printed = capsys.readouterr()
        return printed.out + printed.err

    return run
