"""Which command runs each end-to-end test. docs/development.md describes the tiers.

A file is in the tier of the first pattern that matches it. A test that is marked `privileged` is
in `ci` at the earliest. The files named check_*.py need a stage of their own, which names them.
"""

from fnmatch import fnmatch

TIERS = ["quick", "ci"]
PATTERNS = {
    "sites/test_node.py": "ci",
    "cli/*": "quick",
    "hosts/*": "quick",
    "layout/*": "quick",
    "leaks/*": "quick",
    "python/*": "quick",
    "replay/*": "quick",
    "runtime/*": "quick",
    "sites/*": "quick",
    "fuzz/test_newer_writers.py": "quick",
    "fuzz/test_released_formats.py": "quick",
    "install/test_library.py": "quick",
    "advice/*": "ci",
    "bench/*": "ci",
    "export/*": "ci",
    "footprint/*": "ci",
    "fuzz/test_damaged_*": "ci",
    "install/*": "ci",
    "micro/*": "ci",
    "notebook/*": "ci",
    "page/*": "ci",
    "service/*": "ci",
}


def tier_of_file(path):
    """`path` is relative to tests/. None if the file is in no tier."""
    return next((tier for pattern, tier in PATTERNS.items() if fnmatch(str(path), pattern)), None)
