"""Fifty small tests, which the benchmark runs with and without `pytest --tfmon`."""

import json
from pathlib import Path

import pytest

from tests.models import infer

MODEL = Path(__file__).parents[1] / "models/while_growing.tflite"


@pytest.mark.tfmon_limit(peak="1G")
@pytest.mark.parametrize("number", range(50))
def test_model(number):
    infer.run(infer.load(str(MODEL)), 20)
    assert len(json.loads(json.dumps([{"number": number}] * 500))) == 500
