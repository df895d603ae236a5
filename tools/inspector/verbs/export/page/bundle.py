#!/usr/bin/env python3
"""usage: bundle.py PAGE STYLE SCRIPT...

Prints C++ that defines the page's template, with the style and the scripts inside it. The scripts are
modules, each after those that it imports, and become one. The hashes of the style and of that script go into
the page's Content-Security-Policy.
"""

import base64
import hashlib
import re
import sys
from pathlib import Path


def read(path: str) -> str:
    return Path(path).read_text(encoding="utf-8")


def digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def main(page_path: str, style_path: str, *script_paths: str) -> None:
    style = read(style_path)
    script = re.sub(r"^import [^;]*;\n|^export ", "", "\n".join(map(read, script_paths)), flags=re.MULTILINE)
    if found := re.search(r'@@|</script|</style|<!--|\)page"', style + script, flags=re.IGNORECASE):
        sys.exit(f"bundle.py: {found.group()} cannot stand in the page's style or scripts")
    parts = {"style-hash": digest(style), "script-hash": digest(script), "style": style, "script": script}
    page = read(page_path)
    for name, text in parts.items():
        page = page.replace(f"@@{name}@@", text)
    source = (
        "#include <string_view>\n"
        "namespace hangtrace::inspector {\n"
        f'extern const std::string_view kPageTemplate = R"page({page})page";\n'
        "}\n"
    )
    sys.stdout.buffer.write(source.encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
