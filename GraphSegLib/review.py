"""Reasons for a person to look twice at a result."""

from .result import Result

# How far beyond the smallest and the largest training case a structure's size is still plausible.
SIZE_MARGIN = 1.4
# Calibrated on cross-validation; see docs/results.md.
MIN_CONFIDENCE, MAX_STRAIN = 0.45, 1.7


def review_notes(result: Result) -> list[str]:
    """Return a sentence for each reason; none for a result that looks sound."""
    anatomy, found = result.model.anatomy, {each.label for each in result.structures}
    notes = [f"No {name} was found." for label, name in result.model.structures.items() if label not in found]
    comparable = anatomy.frame is None and anatomy.ndim == result.scan.image.ndim
    for each in result.structures:
        least, _, greatest = result.model.regions[each.label].sizes
        if each.partial and result.scan.image.ndim == 3:
            notes.append(f"The scan's edge cuts the {each.name}: its measurements are partial.")
        elif comparable and not least / SIZE_MARGIN < each.size < greatest * SIZE_MARGIN:
            side = "smaller" if each.size < least else "larger"
            notes.append(
                f"The {each.name} is far {side} than any in training; check the outline and the scan's spacing."
            )
    notes += [
        f"The {fit.part.name} looks unlike those in training; check the outline."
        for fit in result.fits
        if fit.confidence < MIN_CONFIDENCE or fit.strain > MAX_STRAIN
    ]
    return notes
