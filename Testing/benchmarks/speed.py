"""Time and peak memory on an idle machine: python Testing/benchmarks/speed.py [STUDY ...]

The yardstick and a study's jobs take turns, and each figure is the median over the turns.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from common import DATA, RESULTS, gs, run_named, timed, yardstick  # isort: skip

import numpy as np
from support.datasets import write_image

from GraphSegLib.api.training import train_on
from GraphSegLib.dataset.training_set import open_dataset
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.filters import resample
from GraphSegLib.geometry.image import Image
from GraphSegLib.io.images import read_scan
from GraphSegLib.method.settings import Settings

DICOM = DATA / "liver_dicom/images/ircadb_01"
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def in_turns(jobs, turns=5):
    """Return a row for each job. A job returns its seconds, and perhaps its megabytes."""
    units, runs = [], []
    for _ in range(turns):
        units.append(yardstick())
        runs.append([job() for job in jobs.values()])
    rows = []
    for name, own in zip(jobs, zip(*runs, strict=True), strict=True):
        seconds, *megabytes = np.transpose(own)
        medians = np.median([seconds, seconds / units, units, *megabytes], axis=1).tolist()
        rows.append(
            {"job": name, **dict(zip(("seconds", "yardsticks", "yardstick_s", "peak_mb"), medians, strict=False))}
        )
    return rows


def command(*words):
    """Return the job of a whole process. A fresh launcher starts it, so that our memory is not counted as its own."""
    line = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "GraphSegLib", *map(str, words)]
    return lambda: list(map(float, subprocess.run(line, capture_output=True, check=True).stdout.split()))


def for_each(work, items):
    """Return the job whose time is the median of `work` on the items."""
    return lambda: [np.median([timed(partial(work, item))[1] for item in items])]


def segment():
    model, scan = gs.load_model(), read_scan(DICOM)
    session = gs.Session(scan, model)
    surface = session.result().structures[0].surface
    near = [
        at for at in (surface.vertices + 15 * surface.normals)[:: len(surface.vertices) // 12] if scan.grid.contains(at)
    ]
    with tempfile.TemporaryDirectory() as out:
        run = partial(command, "segment", "-o", out, "--overwrite")
        return in_turns(
            {
                "segment liver_dicom": run(DICOM),
                "with -m abdomen": run(DICOM, "-m", "abdomen"),
                "with --measure couinaud": run(DICOM, "--measure", "couinaud"),
                "with a resection and --report": run(DICOM, "--measure", "couinaud", "--resect", "right", "--report"),
                "with --labels-format dicom-seg": run(DICOM, "--labels-format", "dicom-seg"),
                "segment btcv_0001": run(DATA / "liver_ct/images/btcv_0001.nii.gz"),
                "the fit alone, in memory": for_each(partial(gs.segment, model=model), [scan]),
                "a pin, to a new mask": for_each(lambda at: session.result([at]).structures[0].mask, near),
                "a click inside, to a new mask": for_each(
                    lambda at: session.result(inside=[at]).structures[0].mask, near
                ),
            }
        )


def in_memory():
    """Seven cases of each set, under a model that was trained on the others."""

    def job(dataset, **options):
        cases, path = open_dataset(DATA / dataset, **options), RESULTS / f"timed-{dataset}.gsm"
        if not path.exists():
            train_on(cases.subset(range(7, len(cases.examples))), Settings()).save(path)
        model, scans = gs.load_model(path), [read_scan(each.files.image) for each in cases.annotations[:7]]
        return for_each(lambda scan: gs.segment(scan, model).labels, scans)

    return in_turns(
        {"lungs": job("lungs", label="lungs")} | {name: job(name) for name in ("cephalograms", "mouse_skulls")}
    )


def training(dataset, *words):
    return command("train", dataset, "-o", RESULTS / "timed.gsm", "--overwrite", *words)


def train():
    with tempfile.TemporaryDirectory() as out:
        jobs = {
            "demo": command("demo", "-o", f"{out}/demo"),
            "23 livers": training(DATA / "liver_ct", "--label", "liver"),
            "45 points in 3D": training(DATA / "mouse_skulls"),
        }
        return in_turns(jobs, 1)


def train_abdomen():
    return in_turns({"13 structures": training(DATA / "liver_ct", "--labels", "organs")}, 1)


def many_scans():
    """Training on the scans of liver_ct at 512 x 512, each under so many names that there are 200."""
    with tempfile.TemporaryDirectory() as root:
        for folder in "images", "labels":
            for number, path in enumerate(paths := sorted((DATA / "liver_ct" / folder).iterdir())):
                image = read_scan(path).image
                steps = np.r_[1, (np.array(image.array.shape[1:]) - 1) / 511, 1]
                fine = Image(np.empty((len(image.array), 512, 512)), image.affine * steps)
                values = np.rint(resample(image, fine.grid)).astype(image.array.dtype)
                first = write_image(fine.with_array(values), Path(root, folder, f"{number}.nii.gz"))
                for copy in range(number + len(paths), 200, len(paths)):
                    first.with_name(f"{copy}.nii.gz").symlink_to(first)
        return in_turns({"200 livers": training(root, "--label", "liver")}, 1)


def scale():
    """A scan ten times as long, its lowest slices mirrored on and on; and a cohort of phantoms."""
    image = read_scan(DICOM).image
    below = np.pad(image.array[:8], [(1300 - len(image.array), 0), (0, 0), (0, 0)], mode="reflect")[:-8]
    with tempfile.TemporaryDirectory() as out:
        paths = [
            write_image(image.with_array(array), Path(out, f"{len(array)}.nii"))
            for array in (image.array, np.vstack([below, image.array]))
        ]
        jobs = {f"segment 512 x 512 x {path.stem}": command("segment", path, "-o", out) for path in paths}
        gs.demo(f"{out}/demo")
        scans = [
            write_image(make_phantom(100 + seed, 3, 3.5).image, Path(out, f"scans/{seed}.nrrd")) for seed in range(200)
        ]
        for count, processes in (20, 1), (200, 1), (200, os.cpu_count()):
            words = "-m", f"{out}/demo/phantom.gsm", "-o", f"{out}/{count}-{processes}", "--jobs", processes
            jobs[f"{count} phantoms, {processes} job(s)"] = command("segment", *scans[:count], *words)
        return in_turns(jobs | {"export 200": command("export", f"{out}/200-1", "-o", f"{out}/cohort")}, 1)


def module():
    """Needs a display, as the Slicer tests do. Each time ends when the views have been drawn again."""
    from host.application import Host

    host = Host()
    from GraphSegSlicer.scene import models, nodes, volumes

    tab, scan = host.tabs.segment, read_scan(DICOM)

    def button():
        tab.volume.setCurrentNode(volumes.addVolume(host.scene, scan.image, "CT"))
        host.pump(1)
        return [timed(lambda: (tab.buttons["Segment"].click(), host.wait()))[1]]

    button()
    surface = models.readSurface(tab.result.surfaces[0])
    places = (surface.vertices - 12 * surface.normals)[5000 :: len(surface.vertices) // 5]

    def correct(kind, at):
        getattr(tab.result, kind).AddControlPoint(*nodes.flipped(at))
        host.wait()

    jobs = {
        "the Segment button": button,
        "a pin": for_each(partial(correct, "pins"), places[::2]),
        "a click outside": for_each(partial(correct, "outside"), places[1::2]),
    }
    rows = in_turns(jobs)
    host.widget.cleanup()
    return rows


if __name__ == "__main__":
    run_named(
        {study.__name__: study for study in (segment, in_memory, train, train_abdomen, many_scans, scale, module)}
    )
