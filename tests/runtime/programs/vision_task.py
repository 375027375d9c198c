"""MediaPipe, which links TFLite statically and runs it on threads of its own."""

import mediapipe as mp
import numpy as np
from mediapipe.tasks.python import BaseOptions, vision


def classify(model, invokes):
    pixels = np.random.default_rng(0).integers(0, 256, [224, 224, 3], np.uint8)
    image = mp.Image(mp.ImageFormat.SRGB, pixels)
    options = vision.ImageClassifierOptions(BaseOptions(model_asset_path=model), max_results=3)
    with vision.ImageClassifier.create_from_options(options) as classifier:
        for _ in range(invokes):
            result = classifier.classify(image)
    return [(best.index, best.score) for best in result.classifications[0].categories]
