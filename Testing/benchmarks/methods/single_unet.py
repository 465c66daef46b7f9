"""One U-Net that sees a whole radiograph. In a short time it learns more than a cascade does."""

from .unet import Stage, predict, train_stages

__all__ = ["predict", "train"]

SPACING, PATCH = 2.0, 256


def train(cases, seconds, finest):
    return train_stages(cases, seconds, finest, [Stage(SPACING, PATCH, 1.0)])
