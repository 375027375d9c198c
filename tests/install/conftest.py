"""Installs the committed tree twice over from a clone, and then removes the clone."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.install.tools import clone, output_of


@dataclass
class Products:
    deb: Path
    deb_prefix: Path
    moved_prefix: Path


@pytest.fixture(scope="session")
def products(tmp_path_factory):
    home = tmp_path_factory.mktemp("install")
    source = clone(home / "source")
    # With the main build's flags, so that ccache has the objects.
    output_of(source / "scripts/package-deb", "-Dwerror=true")
    (built,) = source.glob("build-deb/*.deb")
    deb = Path(shutil.move(built, home))
    output_of("dpkg-deb", "--extract", deb, home / "root")

    output_of("meson", "setup", "build", f"--prefix={home}/prefix", "-Dwerror=true", cwd=source)
    output_of("meson", "compile", "-C", "build", cwd=source)
    output_of("meson", "install", "-C", "build", cwd=source)
    moved = (home / "prefix").rename(home / "moved")

    shutil.rmtree(source)
    return Products(deb, home / "root/usr", moved)


@pytest.fixture(params=["deb_prefix", "moved_prefix"])
def prefix(request, products):
    return getattr(products, request.param)
