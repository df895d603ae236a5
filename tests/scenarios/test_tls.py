"""HANGTRACE_STORE with rediss://."""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest

from scenarios.checks import expect_one_warning_per_rank
from scenarios.harness import SANITIZER
from scenarios.store import Store, free_port


def certificate(folder: Path, name: str, subject: str = "IP:127.0.0.1,DNS:localhost") -> Path:
    file = folder / f"{name}.pem"
    key = [
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-keyout",
        file.with_suffix(".key"),
    ]
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName={subject}"]
    subprocess.run(["openssl", "req", "-x509", *key, *names, "-out", file], check=True, capture_output=True)
    return file


@pytest.fixture
def serve(tmp_path):
    """Takes a certificate, and gives a store and the port on which it speaks TLS."""
    with contextlib.closing(Store(tmp_path)) as store:

        def start(file: Path) -> tuple[Store, int]:
            port = free_port()
            tls = [
                "--tls-cert-file",
                file,
                "--tls-key-file",
                file.with_suffix(".key"),
                "--tls-auth-clients",
                "no",
            ]
            return store.start("--tls-port", str(port), *map(str, tls)), port

        yield start


def maps_of(job) -> str:
    return Path(f"/proc/{job.ranks[0].process.pid}/maps").read_text()


@pytest.mark.parametrize(
    ("host", "variable"), [("127.0.0.1", "HANGTRACE_STORE_CA"), ("localhost", "SSL_CERT_FILE")]
)
def test_ranks_and_the_inspector_meet_over_tls(launch, serve, tmp_path, host, variable):
    file = certificate(tmp_path, "server")
    store, port = serve(file)
    store.require("s3cret")
    env = {"HANGTRACE_STORE": f"rediss://:s3cret@{host}:{port}", variable: str(file)}
    job = launch("late_rank", culprit=1, env=env).start()
    assert job.wait_for_reports() == ["missing"]
    assert f"rediss://{host}:{port}" in job.live_text()
    assert [rank.warnings() for rank in job.ranks] == [[]] * 3
    done = job.build.hangtrace("analyze", f"rediss://{host}:{port}", env=env)
    assert done.stdout.startswith("hangtrace: missing: rank 1 "), done.stderr
    assert f"rediss://{host}:{port}" in job.build.hangtrace("doctor", env=env).stdout
    assert "libhangtrace-tls.so" in maps_of(job)
    assert "libssl" not in maps_of(job)


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("another issuer", "self-signed certificate"),
        ("not in the system's store", "self-signed certificate"),
        ("another name", "mismatch"),
        ("no such file", "certificates to trust cannot be read"),
        ("no TLS", "cannot use"),
    ],
)
def test_a_failed_handshake_warns_once_and_sends_nothing(launch, serve, tmp_path, trouble, cause):
    file = certificate(tmp_path, "server", "DNS:elsewhere" if trouble == "another name" else "IP:127.0.0.1")
    store, port = serve(file)
    trusted = {
        "another issuer": certificate(tmp_path, "other"),
        "not in the system's store": "",
        "no such file": tmp_path / "absent",
    }.get(trouble, file)
    url = f"rediss://127.0.0.1:{store.port if trouble == 'no TLS' else port}"
    env = {
        "HANGTRACE_STORE": url,
        "HANGTRACE_STORE_CA": str(trusted),
        "SSL_CERT_FILE": "",
        "SSL_CERT_DIR": "",
    }
    job = launch("tour", 2, env=env).start().finish()
    expect_one_warning_per_rank(job, cause)
    assert store.command("KEYS", "*") == []
    assert job.analyze()["verdict"] == "healthy"
    done = job.build.hangtrace("analyze", url, env=env)
    assert (done.returncode, url in done.stderr) == (2, True)


def test_openssl_is_not_loaded_for_a_plain_store(launch, store):
    job = launch("late_rank", culprit=1, env={"HANGTRACE_STORE": store.url}).start()
    job.wait_for_reports()
    assert "libhangtrace-tls" not in maps_of(job)


def test_the_password_for_tls_is_not_lent_to_a_plain_address(build, store):
    store.require("s3cret")
    env = {"HANGTRACE_STORE": store.url.replace("redis://", "rediss://:s3cret@")}
    assert "NOAUTH" in build.hangtrace("analyze", store.url, env=env).stderr


@pytest.mark.skipif(bool(SANITIZER), reason="not under a sanitizer: Python is not built with the sanitizer")
def test_the_library_shares_no_symbol_with_a_jobs_own_openssl(build):
    library = build.folder / "dump/libhangtrace-tls.so"
    listing = subprocess.run(["nm", "--dynamic", library], check=True, capture_output=True, text=True).stdout
    assert [line.split()[-1] for line in listing.splitlines() if line[0] != " "] == ["hangtrace_tls_1"]
    assert "SSL" not in listing
    script = f"import ctypes; ctypes.CDLL('{library}'); import ssl; ssl.create_default_context()"
    subprocess.run([sys.executable, "-c", script], check=True)
