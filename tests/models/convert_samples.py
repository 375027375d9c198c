"""Rewrites the three sample models beside this file. Needs tensorflow-cpu (2.19 made them).

They are committed because only TensorFlow's converter writes graphs like these as users get them.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

tf.keras.utils.set_random_seed(1)
WEIGHTS = tf.constant(np.random.rand(32, 32).astype("f") / 32)


def dynamic_where(x: Any) -> Any:
    picked = tf.gather_nd(x, tf.where(x > 0.5))
    return tf.reduce_sum(picked), tf.unique(tf.cast(picked * 1000, tf.int32))[0]


def while_growing(x: Any) -> Any:
    def body(i: Any, state: Any, history: Any) -> Any:
        state = tf.tanh(state @ WEIGHTS)
        return i + 1, state, tf.concat([history, state], 0)

    shapes = [tf.TensorShape(s) for s in ([], [1, 32], [None, 32])]
    return tf.while_loop(lambda i, *_: i < 20, body, [0, x, x], shape_invariants=shapes)[2]


def tiny_ops(x: Any) -> Any:
    for i in range(200):
        x = tf.sin(x) + float(i + 1) if i % 2 else tf.cos(x) * float(i + 2)
    return x


def save(function: Callable[[Any], Any], shape: list[int]) -> None:
    concrete = tf.function(function).get_concrete_function(tf.TensorSpec(shape))
    frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=False)
    model = tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert()
    Path(__file__).with_name(f"{function.__name__}.tflite").write_bytes(model)


if __name__ == "__main__":
    save(dynamic_where, [256, 256])
    save(while_growing, [1, 32])
    save(tiny_ops, [16])
