"""Lists the units of a build that are compiled from the folders of some files: units.py BUILD FILE...

The largest come first, so that work on several at once ends together.
"""

import json
import re
import sys
from pathlib import Path


def sources_of(unit: Path) -> list[Path]:
    """Meson's own units only include sources."""
    if "-unity" not in unit.name:
        return [unit]
    return [
        Path(name).resolve()
        for name in re.findall(r'^#include ?[<"](.*)[>"]$', unit.read_text(), re.MULTILINE)
    ]


def main(build: Path, files: list[str]) -> None:
    folders = {Path(file).resolve().parent for file in files}
    units: dict[tuple[Path, ...], Path] = {}
    for command in json.loads((build / "compile_commands.json").read_text()):
        unit = Path(command["directory"], command["file"]).resolve()
        sources = tuple(sources_of(unit))
        if any(source.parent in folders for source in sources):
            units[sources] = unit
    for sources in sorted(units, key=lambda each: -sum(source.stat().st_size for source in each)):
        print(units[sources])


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
