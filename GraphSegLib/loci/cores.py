"""A figure from one click: find a core, track it, and refine the boundary at its scale (2.1.3).

A core is a ridge of medialness: maximal over scale, and across the figure.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..errors import GraphSegError
from ..geometry.image import Array, Image, lattice, unit
from .figures import figure_from_outline
from .scale_space import ScaleSpace
from .settings import ScaleSettings
from .template import Figure

# In units of the image's grey range: a bar of a twelfth of that range has this medialness.
MIN_MEDIALNESS = 0.04
FADED = 0.55
"""A core ends where its medialness has fallen to this share of its best."""
MAX_STEPS = 300


def _summit(
    space: ScaleSpace, point: Array, sigma: float, sign: float, reach: float
) -> tuple[Array, float, float, Array, bool]:
    """Return the best site across the figure and over scale, its medialness, its normal, and if it is a ridge."""
    angle = float(space.medialness(point, np.array(sigma))[1])
    moves = lattice(*[np.linspace(-reach, reach, 15)] * 2)
    points, sigmas = point + moves[:, :1] * sigma * [np.cos(angle), np.sin(angle)], sigma * np.exp(0.8 * moves[:, 1])
    values, angles = space.medialness(points, sigmas)
    best = int((sign * values).argmax())
    across = np.array([np.cos(angles[best]), np.sin(angles[best])])
    return (
        points[best],
        float(sigmas[best]),
        float(sign * values[best]),
        across,
        bool(np.abs(moves[best]).max() < reach * 0.99),
    )


def track_core(space: ScaleSpace, click: Array, sigma: float) -> tuple[Array, Array, float]:
    """Return the (k, 2) points of the core near a click, its half-widths, and its polarity."""
    sign = float(np.sign(space.medialness(click, np.array(sigma))[0]))
    start, width = click, sigma
    # Climbing in small steps ends on the nearest core, not on a wider one that spans the neighbours too.
    for _ in range(8):
        start, width, strength, across, ridge = _summit(space, start, width, sign, 0.15)
        if ridge:
            break
    if not ridge or strength < MIN_MEDIALNESS:
        raise GraphSegError(
            "There is no core at this click; click the middle of a bright or dark figure, with its rough width."
        )

    def inside(point: Array, scale: float) -> bool:
        # At the core's own scale a narrow gap to a neighbour is invisible, so look more finely too.
        greys = space.grey(np.array([start, point]), np.array([width, scale]) / 4)
        return bool(space.grid.contains(point) and sign * (greys[0] - greys[1]) < 0.8 * strength)

    halves = []
    for heading in across[::-1] * [1, -1], across[::-1] * [-1, 1]:
        sites, best = [(start, width)], strength
        while len(sites) < MAX_STEPS:
            point, scale, value, normal, _ = _summit(
                space, sites[-1][0] + 0.25 * sites[-1][1] * heading, sites[-1][1], sign, 0.12
            )
            onward, best = normal[::-1] * [1, -1], max(best, value)
            returned = len(sites) > 12 and np.linalg.norm(point - start) < 0.5 * scale
            if (
                value < FADED * best
                or abs(onward @ heading) < 0.85
                or scale > 2 * width
                or returned
                or not inside(point, scale)
            ):
                break
            heading = onward * np.sign(onward @ heading)
            sites.append((point, scale))
        halves.append(sites)
    core = halves[0][::-1] + halves[1][1:]
    if len(core) == 1:
        core = [(start + side * 0.2 * width * across[::-1] * [1, -1], width) for side in (-1, 1)]
    return np.array([point for point, _ in core]), np.array([scale for _, scale in core]), sign


def figure_from_click(name: str, image: Image, click: Array, width: float) -> Figure:
    """Return the figure around a click on a 0..1 image, whose full `width` in mm is known roughly."""
    if not image.grid.contains(click) or not width > 0:
        raise GraphSegError("The click must lie on the image, and the width must be above 0.")
    scales = ScaleSettings()
    space = ScaleSpace(image, max(width / 24, 0.7 * image.grid.spacing.min()), 3 * width, scales)
    core, sigmas, sign = track_core(space, click, 0.4 * width)
    tangents = unit(gaussian_filter1d(core, 2, 0, order=1, mode="nearest"))
    # The boundary at the scale of the core: a ray to either side of each site, and a fan at each end.
    headings, fan = np.unwrap(np.arctan2(tangents[:, 1], tangents[:, 0])), np.linspace(0, np.pi, 10)[1:-1]
    sites = np.r_[np.arange(len(core)), [len(core) - 1] * len(fan), np.arange(len(core))[::-1], [0] * len(fan)]
    angles = np.r_[headings, headings[-1] + fan, headings[::-1] + np.pi, headings[0] + np.pi + fan] - np.pi / 2
    rays, stretches = np.c_[np.cos(angles), np.sin(angles)][:, None], np.linspace(0.4, 1.7, 27)
    points = core[sites, None] + rays * (sigmas[sites, None] * stretches)[..., None]
    edges = sign * space.boundariness(points, scales.boundary_scale * sigmas[sites, None], rays)
    # Neighbouring rays share their evidence, which keeps the refined boundary smooth.
    chosen = (gaussian_filter1d(edges, 1, 0, mode="wrap") * np.exp(-((stretches - 1) ** 2))).argmax(1)
    return figure_from_outline(name, points[np.arange(len(sites)), chosen])
