"""What the end-to-end tests share: the build under test, and runs under its preload."""

from tests.support.build import INFER, MODELS, ROOT, Build, in_package
from tests.support.run import Run, Runner

__all__ = ["INFER", "MODELS", "ROOT", "Build", "Run", "Runner", "in_package"]
