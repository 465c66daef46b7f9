"""Fitting every part of a model to one scan, and refitting through pins."""

from collections.abc import Sequence

import numpy as np

from ..appearance.evidence import NotFoundError
from ..correspondence.from_masks import anchors_of
from ..correspondence.registration import Anchors
from ..errors import GraphSegError
from ..geometry.image import Array, Grid, Image, lattice, transform
from ..progress import Progress, share, silent
from .fit import PartFit, RegionState, aligned_fitter, frame_scaling
from .hierarchy import centre_name, window_around
from .joint import search_together, share_evidence
from .model import Anatomy, Part
from .pins import add_pin

Pins = Sequence[tuple[str, Array]]
"""Each pin's name, which may be empty, and its (d,) position."""


class _WarmPart:
    """A fitted part. It remembers the state after each pin, so that adding, moving or undoing the last is quick."""

    def __init__(
        self, part: Part, image: Image, scaling: Array, anchors: Anchors, solver: str | None, progress: Progress
    ) -> None:
        progress(0, "locating")
        self.fitter, start = aligned_fitter(part, image.moved(scaling), anchors.moved(scaling), solver)
        self._pose = self.fitter.pose @ scaling
        progress(0.4, "fitting the graph")
        self._outcome = self.fitter.search(landmarks=start)
        progress(0.7, "refining the border")
        self._states: list[RegionState] = [self.fitter.narrow_band(self._outcome)] if part.region else []

    def join(self, other: "_WarmPart") -> None:
        """Refit this part and the same part in another scan of the patient together."""
        fitters = self.fitter, other.fitter
        outcomes, change = search_together(fitters, (self._outcome, other._outcome))
        if self._states:
            share_evidence(fitters, self._outcome.landmarks, change)
        for each, outcome in zip((self, other), outcomes, strict=True):
            each._outcome = outcome
            each._states = [each.fitter.narrow_band(outcome) for _ in each._states[:1]]

    def _through(self, pins: Array) -> RegionState:
        known = self._states[-1].pinned.positions
        same = [np.allclose(a, b, atol=1e-3, rtol=0) for a, b in zip(known, pins, strict=False)]
        del self._states[1 + [*same, False].index(False) :]
        for pin in pins[len(self._states) - 1 :]:
            self._states.append(add_pin(self.fitter, self._states[-1], pin))
        return self._states[-1]

    def pinned(self, pins: Pins = ()) -> PartFit:
        part, back, outcome = self.fitter.part, np.linalg.inv(self._pose), self._outcome
        positions = transform(self._pose, np.reshape([at for _, at in pins], (len(pins), len(back) - 1)))
        if part.region:
            state = self._through(positions)
            return PartFit(
                part,
                transform(back, state.mesh.vertices),
                outcome.energies,
                state.field.moved(back),
                self.fitter.evidence.confidence,
                outcome.bounds,
                state.strain,
            )
        if pins:
            nearest = np.linalg.norm(positions[:, None] - outcome.landmarks, axis=-1).argmin(1)
            held = [
                part.point_names.index(name) if name in part.point_names else k
                for (name, _), k in zip(pins, nearest, strict=True)
            ]
            outcome = self.fitter.search(landmarks=outcome.landmarks, anchors=Anchors(np.array(held), positions))
        return PartFit(part, transform(back, outcome.landmarks), outcome.energies, None, bounds=outcome.bounds)

    def cost_map(self, landmark: int) -> Image:
        """Return a landmark's appearance cost around its place, at the coarsest level (thesis Fig. 3.12)."""
        landmarks, level = self._outcome.landmarks, self.fitter.part.levels[0]
        reach = max(3 * self.fitter.part.shape.spread[landmark].max(), 10 * level.step)
        grid = Grid.covering(
            landmarks[landmark] - reach, landmarks[landmark] + reach, reach / {2: 60, 3: 16}[landmarks.shape[1]]
        )
        points = grid.to_world(lattice(*map(np.arange, grid.shape)))
        costs = self.fitter.evidence.costs(0, landmarks, points[None], np.array([landmark]))
        return Image(costs.reshape(grid.shape).astype(np.float32), np.linalg.inv(self._pose) @ grid.affine)


class ScanFit:
    """A model fitted to one scan. Positions are in the image's coordinates. A region that is not found is left out."""

    def __init__(self, anatomy: Anatomy, image: Image, solver: str | None = None, progress: Progress = silent) -> None:
        scaling, points = frame_scaling(anatomy.frame, image.grid), np.zeros((0, image.ndim))
        self._parts: list[_WarmPart] = []
        lacking: list[str] = []
        for number, part in enumerate(anatomy.parts):
            anchors = Anchors() if part.region is None else anchors_of(part.region.anchors, points)
            report = share(progress, number, len(anatomy.parts), f"{part.name}: ")
            seen = image
            if part.region is not None and part.region.window is not None:
                centre = points[anatomy.parts[0].point_names.index(centre_name(part.name))]
                seen = window_around(image, centre, part.region.window / scaling[0, 0])
            try:
                self._parts.append(_WarmPart(part, seen, scaling, anchors, solver, report))
            except NotFoundError:
                # A patient may lack one kidney; a scan that lacks most structures shows something else.
                lacking.append(part.name)
                if part.region is None or 2 * len(lacking) > sum(each.region is not None for each in anatomy.parts):
                    raise GraphSegError(
                        f"No {' or '.join(lacking)} was found; the scan does not show it as the training scans did."
                    ) from None
            if part.region is None:
                points = self._parts[0].pinned().landmarks
        self._unpinned = [part.pinned() for part in self._parts]

    def join(self, other: "ScanFit") -> None:
        theirs = {each.fitter.part.name: each for each in other._parts}
        for ours in self._parts:
            if (name := ours.fitter.part.name) in theirs:
                ours.join(theirs[name])

    def cost_map(self, name: str) -> Image:
        for part in self._parts:
            if name in (names := part.fitter.part.point_names):
                return part.cost_map(names.index(name))
        raise GraphSegError(f"The model has no landmark {name!r}.")

    def _owner(self, name: str, position: Array) -> int:
        """Return the part that a pin names, or else the region, or failing that the part, that is nearest."""
        for number, fit in enumerate(self._unpinned):
            if fit.part.name in (name, name.rpartition("-")[0]) or name in fit.part.point_names:
                return number
        ranks = [(fit.field is None, np.linalg.norm(fit.landmarks - position, axis=1).min()) for fit in self._unpinned]
        return ranks.index(min(ranks))

    def pinned(self, pins: Pins = ()) -> list[PartFit]:
        owners = [self._owner(*pin) for pin in pins]
        try:
            return [
                part.pinned([pin for pin, owner in zip(pins, owners, strict=True) if owner == k])
                for k, part in enumerate(self._parts)
            ]
        except NotFoundError:
            raise GraphSegError("These pins leave nothing of the structure; remove the last one.") from None
