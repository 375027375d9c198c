"""What the end-to-end tests share: the build under test, and runs under its preload."""

from tests.support.build import ROOT, Build
from tests.support.run import Run, Runner

__all__ = ["ROOT", "Build", "Run", "Runner"]
