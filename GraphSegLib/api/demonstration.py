"""The demo: make phantoms, train on them, segment an unseen one and report. It needs no download."""

from collections.abc import Iterable
from pathlib import Path

from ..errors import GraphSegError
from ..evaluation.phantoms import make_phantom
from ..evaluation.scores import Evaluation
from ..io.files import PathLike, visible
from ..io.images import write_image
from ..progress import Progress, silent, span
from .batch import segment_batch
from .scoring import evaluate
from .training import train

TRAINING_CASES = 8
MODEL_FILE = "phantom.gsm"


def write_phantoms(dataset: Path, seeds: Iterable[int]) -> None:
    for seed in seeds:
        phantom = make_phantom(seed)
        organ = phantom.labels.with_array((phantom.labels.array == 1).view("uint8"))
        for folder, image in ("images", phantom.image), ("labels", organ):
            write_image(dataset / folder / f"phantom_{seed}.nii.gz", image)


def demo(out: PathLike = "graphseg-demo", progress: Progress = silent) -> Evaluation:
    """Run the demo in `out`, which must be new, empty or an earlier demo's. Return the unseen phantom's scores."""
    out = Path(out)
    if out.exists() and not (out / "training/images/phantom_0.nii.gz").exists() and (out.is_file() or visible(out)):
        raise GraphSegError(f"{out} holds other files; give the demo a new or empty folder.")
    progress(0, "making phantoms")
    write_phantoms(out / "training", range(TRAINING_CASES))
    write_phantoms(out / "unseen", [TRAINING_CASES])
    model = train(out / "training", label="organ", effort=0.15, progress=span(progress, 0.05, 0.95))
    model.save(out / MODEL_FILE)
    segment_batch(visible(out / "unseen" / "images"), out, model, overwrite=True, progress=span(progress, 0.95, 1))
    evaluation = evaluate(out, out / "unseen")
    evaluation.save(out)
    return evaluation
