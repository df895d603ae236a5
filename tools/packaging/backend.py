"""Makes wheels, as pip's build backend, or from an installed prefix: backend.py PREFIX PLATFORM FOLDER

A wheel has no Python in it. Its files land in the environment's own bin/, lib/ and share/.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VERSION = re.findall(r"^  version: '(.*)'", (ROOT / "meson.build").read_text(), re.MULTILINE)[0]
NAME = f"hangtrace-{VERSION}"
METADATA = f"""Metadata-Version: 2.1
Name: hangtrace
Version: {VERSION}
Summary: Tells which rank hung an NCCL job, why, and at which line
Description-Content-Type: text/markdown

{(ROOT / "README.md").read_text()}"""


def pack(prefix: Path, platform: str, folder: str) -> str:
    tag = f"py3-none-{platform}"
    with tempfile.TemporaryDirectory() as scratch:
        data, info = Path(scratch, f"{NAME}.data"), Path(scratch, f"{NAME}.dist-info")
        shutil.copytree(prefix, data / "data")
        (data / "data/bin").rename(data / "scripts")
        info.mkdir()
        (info / "METADATA").write_text(METADATA)
        (info / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nGenerator: hangtrace\nRoot-Is-Purelib: false\nTag: {tag}\n"
        )
        subprocess.run([sys.executable, "-m", "wheel", "pack", "--dest-dir", folder, scratch], check=True)
    return f"{NAME}-{tag}.whl"


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """Builds with this machine's compiler, and so for this machine."""
    # pip's isolation would hide their own packages from the tools that the build installs.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, "prefix")
        subprocess.run(
            [ROOT / "tools/install", prefix], env={**env, "BUILD_DIR": f"{scratch}/build"}, check=True
        )
        return pack(prefix, sysconfig.get_platform().replace("-", "_"), wheel_directory)


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Holds the last commit."""
    archive = Path(sdist_directory, f"{NAME}.tar.gz").resolve()
    options = [f"--prefix={NAME}/", f"--add-virtual-file={NAME}/PKG-INFO:{METADATA}", f"--output={archive}"]
    subprocess.run(["git", "archive", *options, "HEAD"], cwd=ROOT, check=True)
    return archive.name


if __name__ == "__main__":
    pack(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
