"""Joins the page's HTML, style and scripts, and writes them as the C++ that template.h declares."""

import argparse
import base64
import hashlib
import re
from pathlib import Path

PLAIN = set(range(0x20, 0x7F)) - set(b'"\\?')


def definition(name: str, text: str) -> str:
    data = text.encode()
    lines = (
        "".join(chr(byte) if byte in PLAIN else f"\\{byte:03o}" for byte in data[at : at + 80])
        for at in range(0, len(data), 80)
    )
    literal = "\n".join(f'"{line}"' for line in lines)
    return f"const std::string_view tfmon::report::{name}{{\n{literal}, {len(data)}}};\n"


def without_modules(source: str) -> str:
    """The modules become one script with one scope, since a single file has nothing to import."""
    source = re.sub(r'^import [^;]+ from "[./\w]+";\n', "", source, flags=re.MULTILINE)
    return re.sub(r"^export ", "", source, flags=re.MULTILINE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("html", type=Path)
    parser.add_argument("style", type=Path)
    parser.add_argument("library", type=Path, help="a script that is taken as it is")
    parser.add_argument("modules", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()

    modules = "\n".join(without_modules(path.read_text("utf-8")) for path in arguments.modules)
    script = f"{arguments.library.read_text('utf-8')}\n;(() => {{\n{modules}}})();"
    if "</script" in script.lower() or "<!--" in script:
        parser.error("a script holds text that would end its <script> element")
    # The page's content security policy lets this one script run, and no other.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    before, after = arguments.html.read_text("utf-8").split("@DATA@")
    before = before.replace("@DIGEST@", digest)
    before = before.replace("@STYLE@", arguments.style.read_text("utf-8"))
    arguments.output.write_text(
        '#include "report/page/page.h"\n'
        + definition("kPageBeforeData", before)
        + definition("kPageAfterData", after.replace("@SCRIPT@", script))
    )


if __name__ == "__main__":
    main()
