"""Real processes that are killed, starved of memory, or spread over a Dask cluster on loopback."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from support.datasets import write_image

import GraphSegLib as gs
from GraphSegLib.api.workers import Workers
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.image import Image
from GraphSegLib.geometry.isosurface import isosurface
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.io.labels import Segment, write_labels
from GraphSegLib.io.surfaces import write_surfaces
from GraphSegLib.progress import silent
from GraphSegLib.results.formats import FORMATS

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory, volume_model):
    folder = tmp_path_factory.mktemp("cohort")
    volume_model.save(folder / "organ.gsm")
    scans = [write_image(make_phantom(seed, 3, 3.5).image, folder / f"{seed}.nrrd") for seed in range(50, 58)]
    gs.segment_batch(scans, folder / "serial", volume_model)
    return folder, scans


def contents(out):
    return {path.relative_to(out): path.read_bytes() for path in out.glob("[!.]*/*")} | {
        "table": (out / "results.csv").read_bytes()
    }


def wait_for_a_case(out):
    deadline = time.monotonic() + 120
    while not any(out.glob("[!.]*/report.json")):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_cluster_that_loses_a_worker_gives_the_serial_results(cohort, tmp_path):
    folder, scans = cohort
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        victim = next(iter(cluster.workers.values())).pid
        killer = threading.Thread(target=lambda: (wait_for_a_case(tmp_path), os.kill(victim, signal.SIGKILL)))
        killer.start()
        gs.segment_batch(scans, tmp_path, folder / "organ.gsm", scheduler=cluster.scheduler_address)
        killer.join()
        assert victim not in [worker.pid for worker in cluster.workers.values()]
    assert contents(tmp_path) == contents(folder / "serial")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_whole_cases_and_resumes(cohort, tmp_path, stop):
    folder, scans = cohort
    command = [sys.executable, "-m", "GraphSegLib", "segment", *scans, "-m", folder / "organ.gsm", "-o", tmp_path]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    ) as process:
        wait_for_a_case(tmp_path)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    finished = [path for path in tmp_path.glob("[!.]*") if path.is_dir()]
    assert 0 < len(finished) < len(scans)
    assert all(len(list(path.iterdir())) == 6 for path in finished)
    assert subprocess.run(command, capture_output=True, check=True).stdout.count(b"unchanged") == len(finished)
    assert contents(tmp_path) == contents(folder / "serial")


def limited(kind, limit, *words, cwd=ROOT):
    def restrict():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(kind, (limit, limit))

    run = subprocess.run(
        [sys.executable, "-m", "GraphSegLib", *words], cwd=cwd, capture_output=True, text=True, preexec_fn=restrict
    )
    assert "Traceback" not in run.stderr
    return run.returncode, run.stderr


def test_oversized_models_and_scans_are_refused_within_a_small_memory(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "bomb.gsm", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb,
        bomb.open("model.json", "w") as member,
    ):
        for _ in range(1100):
            member.write(bytes(2**20))
    (tmp_path / "huge.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: raw\n\n"
    )
    # Few voxels, but 1.3 m along each side.
    coarse = write_image(make_phantom(50, 3, 3.5).image.moved(np.diag([7, 7, 7, 1])), tmp_path / "coarse.nrrd")
    # Within the limit on the field of view, but any of it could be an organ.
    noise = Image(np.random.default_rng(0).normal(0, 200, (64, 64, 64)), np.diag([10.0, 10, 10, 1]))
    # Its voxels are as fine as a real scan's, but it is wider than any scanner.
    wide = Image(np.resize(noise.array.astype(np.int8), (40, 500, 500)), np.diag([2.5, 2.5, 15, 1])[:, [2, 1, 0, 3]])
    for words, cause in (
        (["segment", write_image(wide, tmp_path / "wide.nrrd"), "-o", tmp_path], "The field of view"),
        (["segment", coarse, "-m", "abdomen", "-o", tmp_path], "is the spacing right?"),
        (["segment", write_image(noise, tmp_path / "noise.nrrd"), "-m", "abdomen", "-o", tmp_path], "too much space"),
        (["info", tmp_path / "bomb.gsm"], "too large"),
        (["segment", tmp_path / "huge.nrrd", "-o", tmp_path], "the limit is"),
    ):
        status, printed = limited(resource.RLIMIT_DATA, 2**29, *words)
        assert (status, cause in printed) == (1, True), printed


def test_a_full_disk_harms_no_earlier_result(cohort, tmp_path):
    folder, scans = cohort
    out = shutil.copytree(folder / "serial", tmp_path / "out")
    status, printed = limited(
        resource.RLIMIT_FSIZE, 30_000, "segment", scans[0], "-m", folder / "organ.gsm", "-o", out, "--overwrite"
    )
    assert (status, "could not be written" in printed) == (1, True), printed
    assert {**contents(out), "table": 0} == {**contents(folder / "serial"), "table": 0}
    assert not list(out.glob(".*"))


def test_the_library_runs_from_a_path_with_accents_and_spaces(cohort, tmp_path):
    folder, scans = cohort
    shutil.copytree(ROOT / "GraphSegLib", home := tmp_path / "Zoë 肝臓 x/GraphSegLib")
    words = (
        "segment",
        shutil.copy(scans[0], home.parent / "é 肝.nrrd"),
        "-m",
        folder / "organ.gsm",
        "-o",
        home.parent / "résultat",
    )
    subprocess.run([sys.executable, "-m", "GraphSegLib", *words], cwd=home.parent, check=True)
    assert (home.parent / "résultat/é 肝/surface.vtp").read_bytes() == (folder / "serial/50/surface.vtp").read_bytes()


def test_a_label_file_that_lacks_its_last_bytes_replaces_nothing(tmp_path):
    phantom, limits = make_phantom(50, 3, 3.5), resource.getrlimit(resource.RLIMIT_FSIZE)
    segments, scan = (
        [Segment(1, "organ", phantom.labels.with_array(phantom.labels.array == 1))],
        Scan.of("", phantom.image),
    )
    writers = {name: partial(write_labels, segments=segments, scan=scan) for name in ("a.seg.nrrd", "a.nii.gz")}
    surface = {1: isosurface(segments[0].mask, 0.5)}
    writers |= {name: partial(write_surfaces, meshes=surface) for name in FORMATS["surface"].values()}
    for name, write in writers.items():
        write(path := tmp_path / name)
        whole = path.read_bytes()
        for lacking in 3, 100:
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) - lacking, limits[1]))
            try:
                with pytest.raises(gs.GraphSegError, match="could not be written"):
                    write(path)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            assert path.read_bytes() == whole


def test_a_fatal_call_on_a_cluster_fails_alone():
    calls = [("", partial(time.sleep, 0.3))] * 3 + [("", partial(os._exit, 9))] + [("", partial(time.sleep, 0.3))] * 4
    with LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        outcomes = dict(Workers(scheduler=cluster.scheduler_address).run(calls, silent))
    assert isinstance(outcomes.pop(3), gs.GraphSegError)
    assert list(outcomes.values()) == [None] * 7


def test_no_library_prints_its_own_diagnostics(cohort, tmp_path):
    folder, _ = cohort
    cut = [
        write_image(make_phantom(50, ndim, 3.5).labels, tmp_path / name) for ndim, name in ((3, "a.mha"), (2, "b.png"))
    ]
    for path in cut:
        path.write_bytes(path.read_bytes()[:-60])
    _, printed = limited(resource.RLIMIT_CORE, 0, "segment", *cut, "-m", folder / "organ.gsm", "-o", tmp_path / "out")
    lines = [line for line in printed.splitlines() if line.strip() and "%|" not in line]
    assert [line.strip().startswith(f"{path} could not be read") for line, path in zip(lines, cut, strict=True)] == [
        True
    ] * 2
