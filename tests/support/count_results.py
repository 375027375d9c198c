"""Prints how many tests of a JUnit file passed, and how many failed."""

import sys
from xml.etree import ElementTree

cases = list(ElementTree.parse(sys.argv[1]).iter("testcase"))
outcomes = [{child.tag for child in case} for case in cases]
print(
    sum(not tags & {"failure", "error", "skipped"} for tags in outcomes),
    sum(bool(tags & {"failure", "error"}) for tags in outcomes),
)
