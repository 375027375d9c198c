"""THIRD_PARTY_NOTICES.txt covers what is compiled in. The packages' own tests look for the file."""

import json
import re

from tests.install.tools import output_of
from tests.support import ROOT

NOTICES = ROOT / "THIRD_PARTY_NOTICES.txt"
# These are shared libraries of the system, or its own headers, so no package holds their code.
NOT_COMPILED_IN = {"elfutils", "gelf.h", "zlib.h"}
# The holder that each project's own files name.
HOLDERS = {
    "CLI": "University of Cincinnati",
    "fmt": "Victor Zverovich",
    "nlohmann": "Niels Lohmann",
    "protozero": "Mapbox",
    "spdlog": "Gabi Melman",
    "utf8": "Nemanja Trifunovic",
    "xxhash.h": "Yann Collet",
    "bokeh": "Anaconda, Inc.",
}


def test_every_dependency_of_the_build_has_its_notice():
    headers = re.findall(r"'([\w.]+)[\w./]*': '[\w-]+-dev'", (ROOT / "meson.build").read_text())
    wheels = re.findall(r"^(\w+)==", (ROOT / "report/page/requirements.txt").read_text(), re.M)
    assert {"fmt", "CLI", "bokeh"} <= {*headers, *wheels} <= HOLDERS.keys() | NOT_COMPILED_IN
    for holder in HOLDERS.values():
        assert re.search(f"^Copyright.*{holder}", NOTICES.read_text(), re.M), holder


def test_meson_installs_the_notices(build):
    installed = json.loads(output_of("meson", "introspect", "--installed", build.directory))
    assert installed[str(NOTICES)].endswith("/share/doc/tfmon/THIRD_PARTY_NOTICES.txt")
