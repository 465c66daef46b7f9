"""dlib's cascade of regression trees, with the whole picture as its box."""

import dlib
import numpy as np

from GraphSegLib.appearance.intensity import GreyScale
from GraphSegLib.progress import thread_count


def _picture(image):
    grey = np.ascontiguousarray(255 * GreyScale().apply(image, np.zeros(2)).array).astype(np.uint8)
    return grey, dlib.rectangle(0, 0, grey.shape[1] - 1, grey.shape[0] - 1)


def train(cases, seconds, finest):
    options = dlib.shape_predictor_training_options()
    # dlib's advice for small sets: shallow trees, small steps and much oversampling.
    options.oversampling_amount, options.oversampling_translation_jitter = 100, 0.03
    options.nu, options.tree_depth, options.cascade_depth, options.feature_pool_size = 0.05, 3, 14, 1000
    options.num_threads = thread_count()
    names = list(cases.examples[0].drawing.points)
    pictures, shapes = [], []
    for case in cases.examples:
        picture, box = _picture(case.image())
        points = [dlib.point(*np.rint(case.drawing.points[name]).astype(int).tolist()) for name in names]
        pictures.append(picture)
        shapes.append([dlib.full_object_detection(box, points)])
    return dlib.train_shape_predictor(pictures, shapes, options), names


def predict(model, image):
    predictor, names = model
    return {name: np.array([at.x, at.y]) for name, at in zip(names, predictor(*_picture(image)).parts(), strict=True)}
