"""What the end-to-end tests share: the build under test, and runs under its preload."""

from tests.support.build import INFER, MODELS, ROOT, Build
from tests.support.run import Run, Runner

__all__ = ["INFER", "MODELS", "ROOT", "Build", "Run", "Runner"]
