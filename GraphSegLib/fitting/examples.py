"""What training takes: annotated cases and settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..correspondence.from_curves import Drawing
from ..errors import GraphSegError
from ..geometry.image import Grid, Image
from .rho import RhoMethod

MIN_CASES = 3
VARIANTS = ("hierarchical", "third-order", "variable-candidates", "outlier-candidate", "global-shape")


@dataclass(frozen=True)
class Example:
    """One case. `image` loads the scan, so that a set need not fit in memory; `masks` are by label value."""

    name: str
    grid: Grid
    image: Callable[[], Image]
    masks: Mapping[int, Image] = field(default_factory=dict)
    drawing: Drawing = field(default_factory=Drawing)
    patient: str | None = None
    """Shared by scans of one patient."""


@dataclass(frozen=True)
class Settings:
    """How to train. Every length is derived from the data.

    `calibrated` says whether grey values mean the same in every scan, as in CT; by default the scans decide.
    `rho` is how `profiles` weighs appearance against shape. `effort` scales how long `learned` trains.
    `variants` are parts of the thesis, from `VARIANTS`, that are not the default.
    `unenhanced` prepares a `learned` region in CT for scans without contrast agent, too.
    """

    appearance: Literal["learned", "profiles"] = "learned"
    calibrated: bool | None = None
    rho: RhoMethod = "validation"
    effort: float = 1.0
    seed: int = 0
    variants: Sequence[str] = ()
    method: Literal["graph", "loci"] = "graph"
    unenhanced: bool = False

    @property
    def least_cases(self) -> int:
        return MIN_CASES if self.method == "graph" else 1

    def __post_init__(self) -> None:
        for name, options in (
            ("appearance", ("learned", "profiles")),
            ("rho", ("balance", "validation")),
            ("method", ("graph", "loci")),
        ):
            if getattr(self, name) not in options:
                raise GraphSegError(f"There is no {name} {getattr(self, name)!r}; choose {' or '.join(options)}.")
        object.__setattr__(
            self, "variants", sorted({self.variants} if isinstance(self.variants, str) else set(self.variants))
        )
        if unknown := set(self.variants) - set(VARIANTS):
            raise GraphSegError(f"There is no variant {unknown.pop()!r}; choose from {', '.join(VARIANTS)}.")
        if not 0.02 <= self.effort <= 10 or self.seed < 0:
            raise GraphSegError("The effort must lie between 0.02 and 10, and the seed must not be negative.")
