"""Time and peak memory, in yardsticks on an idle machine: python Testing/benchmarks/speed.py [STUDY ...]"""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from common import DATA, RESULTS, gs, run_named, timed, unseen_cases, yardstick  # isort: skip

import numpy as np
from support.datasets import write_image

from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.io.images import read_scan

DICOM = DATA / "liver_dicom/images/ircadb_01"
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
unit = cache(yardstick)


def row(job, seconds, megabytes=None):
    return {"job": job, "seconds": seconds, "yardsticks": seconds / unit(), "peak_mb": megabytes, "yardstick_s": unit()}


def command(job, *words, repeats=1):
    """Time the whole process. A fresh launcher starts it, so that this process's memory is not counted as its own."""
    line = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "GraphSegLib", *map(str, words)]
    runs = [
        list(map(float, subprocess.run(line, capture_output=True, check=True).stdout.split())) for _ in range(repeats)
    ]
    return row(job, *np.median(runs, axis=0).tolist())


def segment():
    model, scan = gs.load_model(), read_scan(DICOM)
    with tempfile.TemporaryDirectory() as out:
        rows = [command("segment liver_dicom", "segment", DICOM, "-o", out, "--overwrite", repeats=5)]
        rows.append(
            command(
                "segment btcv_0001",
                "segment",
                DATA / "liver_ct/images/btcv_0001.nii.gz",
                "-o",
                out,
                "--overwrite",
                repeats=3,
            )
        )
        words = "segment", DICOM, "-m", "abdomen", "-o", out, "--overwrite"
        rows.append(command("segment liver_dicom, the abdomen", *words, repeats=3))
        rows.append(command("demo", "demo", "-o", f"{out}/demo"))
    rows.append(
        row("the fit alone, in memory", float(np.median([timed(lambda: gs.segment(scan, model))[1] for _ in range(5)])))
    )
    session = gs.Session(scan, model)
    surface = session.result().structures[0].surface
    targets = (surface.vertices + 15 * surface.normals())[:: len(surface.vertices) // 12]
    times = [
        timed(lambda pin=pin: session.result([pin]).structures[0].mask)[1] for pin in targets if scan.grid.contains(pin)
    ]
    return [*rows, row("a pin 15 mm off, to a new mask", float(np.median(times)))]


def radiographs():
    rows = []
    for run in "lungs", "cephalograms", "hands":
        cases = [(read_scan(annotation.files.image), model) for annotation, _, model in list(unseen_cases(run))[:9]]
        rows.append(
            row(
                f"{run}, in memory",
                float(np.median([timed(lambda case=case: gs.segment(*case).labels)[1] for case in cases])),
            )
        )
    return rows


def train():
    words = "--label", "liver", "--overwrite"
    return [command("train on 23 livers", "train", DATA / "liver_ct", "-o", RESULTS / "liver.gsm", *words)]


def scale():
    """A scan ten times as long, its lowest slices mirrored on and on; and a cohort of phantoms."""
    image = read_scan(DICOM).image
    below = np.pad(image.array[:8], [(1300 - len(image.array), 0), (0, 0), (0, 0)], mode="reflect")[:-8]
    with tempfile.TemporaryDirectory() as out:
        paths = [
            write_image(image.with_array(array), Path(out, f"{len(array)}.nii"))
            for array in (image.array, np.vstack([below, image.array]))
        ]
        rows = [command(f"segment 512 x 512 x {path.stem}", "segment", path, "-o", out) for path in paths]
        gs.demo(f"{out}/demo")
        scans = [
            write_image(make_phantom(100 + seed, 3, 3.5).image, Path(out, f"scans/{seed}.nrrd")) for seed in range(200)
        ]
        for count, jobs in (20, 1), (200, 1), (200, os.cpu_count()):
            words = "-m", f"{out}/demo/phantom.gsm", "-o", f"{out}/{count}-{jobs}", "--jobs", jobs
            rows.append(command(f"{count} phantoms, {jobs} job(s)", "segment", *scans[:count], *words))
    return rows


def module():
    """Needs a display, as the Slicer tests do."""
    from host.application import Host

    host = Host()
    from GraphSegSlicer.scene import models, nodes, volumes

    scan, times = read_scan(DICOM), []
    for _ in range(3):
        host.tabs.segment.volume.setCurrentNode(volumes.addVolume(host.scene, scan.image, "CT"))
        host.pump(2)
        times.append(timed(lambda: (host.tabs.segment.buttons["Segment"].click(), host.wait()))[1])
    result = host.tabs.segment.result
    surface, refits = models.readSurface(result.surfaces[0]), []
    for pin in (surface.vertices - 12 * surface.normals())[5000 :: len(surface.vertices) // 5]:
        refits.append(
            timed(lambda pin=pin: (result.pins.AddControlPoint(*nodes.flipped(pin)), host.logic.refit(result)))[1]
        )
        host.wait()
    host.widget.cleanup()
    return [row("button to nodes", float(np.median(times))), row("pin to nodes", float(np.median(refits)))]


if __name__ == "__main__":
    run_named({study.__name__: study for study in (segment, radiographs, train, scale, module)})
