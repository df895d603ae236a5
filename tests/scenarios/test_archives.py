"""Evidence as people attach it."""

import bz2
import gzip
import io
import json
import lzma
import shutil
import subprocess
import tarfile
import time
import zipfile
from pathlib import Path

import pytest

from scenarios.harness import SANITIZER

RECORDED = Path(__file__).parents[1] / "recorded"
LOG = (RECORDED / "printed/pytorch-times-out-first/job.log").read_bytes()


def zstd(data):
    return subprocess.run(["zstd", "--stdout"], input=data, capture_output=True, check=True).stdout


def tar_of(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def zip_of(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


COMPRESSORS = {"gz": gzip.compress, "xz": lzma.compress, "zst": zstd, "bz2": bz2.compress}
PACKERS = {
    "tar": tar_of,
    "zip": zip_of,
    **{
        f"tar.{name}": lambda files, compress=compress: compress(tar_of(files))
        for name, compress in COMPRESSORS.items()
    },
    "nested": lambda files: zip_of(
        {"inner.tgz": gzip.compress(tar_of(files)), "__MACOSX/._inner.tgz": b"\0\5"}
    ),
}


def report_on(build, path):
    done = build.hangtrace("analyze", "--json", path)
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)


def refusal_of(build, tmp_path, data):
    (tmp_path / "attached").write_bytes(data)
    began = time.monotonic()
    done = build.hangtrace("analyze", tmp_path / "attached")
    assert (done.returncode, done.stdout) == (2, "")
    assert time.monotonic() - began < 20
    return done.stderr


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize(
    "folder", ["missing", "dead", "printed/stuck-holding-the-gil", "flight-recorder/pickle/*"]
)
def test_an_archive_gives_what_its_folder_does(build, tmp_path, packer, folder):
    folder = min(RECORDED.glob(folder))
    files = {f"données/{file.name}": file.read_bytes() for file in folder.iterdir()}
    (tmp_path / "attached").write_bytes(PACKERS[packer](files))
    packed, plain = report_on(build, tmp_path / "attached"), report_on(build, folder)
    assert len(packed.pop("skipped")) == len(plain.pop("skipped"))
    assert packed == plain
    assert [file.name for file in tmp_path.iterdir()] == ["attached"]


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("folder", ["missing", "printed/pytorch-times-out-first", "flight-recorder/pickle/*"])
def test_files_may_be_compressed_one_by_one(build, tmp_path, suffix, folder):
    folder = min(RECORDED.glob(folder))
    for file in folder.iterdir():
        (tmp_path / f"{file.name}.{suffix}").write_bytes(COMPRESSORS[suffix](file.read_bytes()))
    assert report_on(build, tmp_path) == report_on(build, folder)


def test_a_live_file_is_read_in_an_archive(build, tmp_path):
    packed = min((RECORDED.parent / "formats/1").glob("*.live.gz"))
    (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    shutil.make_archive(tmp_path / "attached", "zip", tmp_path, packed.stem)
    done = [build.hangtrace("show", "--json", tmp_path / name) for name in (packed.stem, "attached.zip")]
    assert json.loads(done[0].stdout)["history"] == json.loads(done[1].stdout)["history"] != []


def test_an_archive_is_read_from_a_pipe(build):
    done = subprocess.run(
        [build.cli, "analyze", "-"], input=PACKERS["tar.xz"]({"job.log": LOG}), capture_output=True
    )
    assert done.stdout.startswith(b"hangtrace: missing: rank 1 "), done.stderr


def test_its_other_files_and_its_damage_are_named(build, tmp_path):
    whole = tar_of({"weights-é.pt": bytes(range(256)) * 1000, "job.log": LOG, "cut.log": b"step\n" * 9000})
    (tmp_path / "attached.tar").write_bytes(whole[:-30_000])
    report = report_on(build, tmp_path / "attached.tar")
    assert report["culprits"] == [1]
    assert f"{tmp_path}/attached.tar/weights-é.pt: not a hangtrace dump, nor text" in report["skipped"]
    assert any("cannot be unpacked" in reason for reason in report["skipped"])


def test_one_that_says_that_it_is_huge_is_refused_at_once(build, tmp_path):
    entry = tarfile.TarInfo("job.log")
    entry.size = 7 << 30
    assert "expands past the limit" in refusal_of(build, tmp_path, gzip.compress(entry.tobuf() + bytes(9000)))


@pytest.mark.skipif(bool(SANITIZER), reason="not under a sanitizer: a gigabyte takes too long")
def test_one_that_only_turns_out_to_be_is_refused(build, tmp_path):
    assert "expands past the limit" in refusal_of(build, tmp_path, zstd(b"x" * (1 << 26)) * 999)


def test_too_many_files_are_refused(build, tmp_path):
    folder = tarfile.TarInfo("empty")
    folder.type = tarfile.DIRTYPE
    assert "limit of 131072 files" in refusal_of(build, tmp_path, zstd(folder.tobuf() * 140_000))


def test_too_many_layers_are_refused(build, tmp_path):
    data = LOG
    for _ in range(7):
        data = zip_of({"inner": data})
    assert "limit of 6 times over" in refusal_of(build, tmp_path, data)
