"""The options of training. The command line lists them from here, so this module imports no NumPy."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..errors import UsageError

MIN_CASES = 3
"""Fewer cases give no statistics of their own."""
METHODS = ("graph", "loci")
APPEARANCES = ("learned", "profiles")
RHO_METHODS = ("validation", "balance")
VARIANTS = ("hierarchical", "third-order", "variable-candidates", "outlier-candidate", "global-shape")


@dataclass(frozen=True)
class Settings:
    """How to train. Every length is derived from the data.

    `calibrated` says whether grey values mean the same in every scan, as in CT; by default the scans decide.
    `rho` is how `profiles` weighs appearance against shape. `effort` scales how long `learned` trains.
    `variants` are those proposals of the thesis, from `VARIANTS`, to use.
    `unenhanced` prepares a `learned` region in CT for scans without contrast agent, too; by default it is on in CT.
    """

    appearance: str = "learned"
    calibrated: bool | None = None
    rho: str = "validation"
    effort: float = 1.0
    seed: int = 0
    variants: Sequence[str] = ()
    method: str = "graph"
    unenhanced: bool | None = None

    def __post_init__(self) -> None:
        variants = {self.variants} if isinstance(self.variants, str) else set(self.variants)
        object.__setattr__(self, "variants", tuple(sorted(variants)))
        choices = [("appearance", self.appearance, APPEARANCES), ("rho", self.rho, RHO_METHODS)]
        choices += [("method", self.method, METHODS)]
        for name, value, options in [*choices, *(("variant", each, VARIANTS) for each in variants)]:
            if value not in options:
                raise UsageError(f"There is no {name} {value!r}; choose from {', '.join(options)}.")
        if not 0.02 <= self.effort <= 10 or self.seed < 0:
            raise UsageError("The effort must lie between 0.02 and 10, and the seed must not be negative.")
        self.check_apply(each.name for each in dataclasses.fields(self) if getattr(self, each.name) != each.default)

    @property
    def least_cases(self) -> int:
        return MIN_CASES if self.appearance == "profiles" else 1

    def as_json(self) -> dict[str, object]:
        return {**dataclasses.asdict(self), "variants": list(self.variants)}

    def check_apply(self, options: Iterable[str]) -> None:
        """Refuse any of the named options that this method and appearance would ignore."""
        if self.method == "loci":
            cause = "--method loci"
            ignored = ["appearance", "calibrated", "rho", "effort", "variants", "unenhanced", "graph", "solver"]
        else:
            cause = f"--appearance {self.appearance}"
            ignored = ["rho"] if self.appearance == "learned" else ["effort", "unenhanced"]
        for option in options:
            if option in ignored:
                raise UsageError(f"--{option.removesuffix('s')} does not apply to {cause}.")
