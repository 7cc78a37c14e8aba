import socket
import subprocess
from pathlib import Path

import pytest
import trustme
from cli_support import (
    PROGRAMS,
    assert_equals_oracle,
    assert_golden,
    golden_rows,
    pillarize,
    refusal,
    server,
    voxelize,
    write,
)
from sample_files import XYZI, pcd, records, scan


@pytest.mark.parametrize("level", ["trace", "debug", "info", "warn", "error", "off"])
def test_a_real_scan_gives_the_golden_hashes_at_every_log_level(data, level):
    row = golden_rows("real_frames.tsv")[0]
    with server("--log-level", level) as address:
        assert_golden(voxelize(data / row["file"], "--preset=kitti", "--server", address), row)


@pytest.mark.usefixtures("points")
@pytest.mark.parametrize("listen", ["127.0.0.1:0", "unix:socket"])
def test_a_server_writes_the_same_files(listen):
    for i in range(12):
        write(f"in/{i}.pcd", pcd(records(scan(200 * i, i), [("ring", "u1"), *XYZI])))
    flags = (
        "--preset=kitti",
        "--layout=openpcdet",
        "--dtype=float16",
        "--point-map",
        "--origin=1,2,0",
    )
    pillarize("voxelize", "in", *flags, "-o", "here/")
    pillarize("voxelize", "in", "scan.bin", *flags, "-o", "here/batch.npz")
    with server(listen=listen) as address:
        assert (
            address
            in pillarize("voxelize", "in", *flags, "--server", address, "-o", "there/").stdout
        )
        pillarize(
            "voxelize", "in", "scan.bin", *flags, "--server", address, "-o", "there/batch.npz"
        )
        assert "is ready" in pillarize("health", address).stdout
    files = list(Path("here").glob("*.npz"))
    assert len(files) == 13
    assert all(path.read_bytes() == Path("there", path.name).read_bytes() for path in files)


def test_a_file_over_a_servers_limit_fails_alone():
    write("in/large.bin", scan(500))
    write("in/small.bin", scan(50))
    with server("--max-points", "100") as address:
        done = pillarize(
            "voxelize", "in", "--preset=kitti", "--server", address, "-o", "out/", status=1
        )
    assert "in/large.bin: " in done.stderr
    assert [path.name for path in Path("out").glob("*.npz")] == ["small.npz"]


def test_an_unreachable_server_is_named_once():
    for i in range(20):
        write(f"in/{i}.bin", scan(5))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert address in refusal("in", "--preset=kitti", "--server", address)
        done = pillarize(
            "voxelize", "in", "--preset=kitti", "--server", address, "-o", "out/", status=1
        )
        assert len(done.stderr.splitlines()) == 1
        assert address in pillarize("health", "--server", address, status=1).stderr


@pytest.fixture
def tls_flags():
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    trustme.CA().cert_pem.write_to_path("other.pem")
    for name in ("server", "client"):
        issued = authority.issue_cert(f"{name}.test")
        issued.cert_chain_pems[0].write_to_path(f"{name}.pem")
        issued.private_key_pem.write_to_path(f"{name}.key")
    return ["--tls-cert", "server.pem", "--tls-key", "server.key"]


TRUST = ["--tls-ca=ca.pem", "--tls-server-name=server.test"]


def test_tls(points, tls_flags):
    with server(*tls_flags) as address:
        assert_equals_oracle(
            voxelize("scan.bin", "--preset=kitti", "--server", address, *TRUST), points
        )
        for flags in ([], ["--tls"], TRUST[:1], ["--tls-ca=other.pem", TRUST[1]]):
            pillarize("health", address, *flags, status=1)
        assert "absent.pem" in pillarize("health", address, "--tls-ca=absent.pem", status=1).stderr


def test_mutual_tls(points, tls_flags):
    identity = [*TRUST, "--tls-cert=client.pem", "--tls-key=client.key"]
    with server(*tls_flags, "--tls-client-ca", "ca.pem") as address:
        assert_equals_oracle(
            voxelize("scan.bin", "--preset=kitti", "--server", address, *identity), points
        )
        pillarize("health", address, *identity)
        pillarize("health", address, *TRUST, status=1)


def test_the_pcl_example_sends_a_pcd(points):
    example = PROGRAMS.parent / "tests/bin/pcl_client"
    if not example.exists():
        pytest.skip("PCL was not found")
    write("scan.pcd", pcd(records(points), "binary_compressed"))
    with server() as address:
        printed = subprocess.check_output([example, "scan.pcd", address], text=True)
    sizes = voxelize("scan.pcd", "--preset=kitti")["num_points"]
    assert printed == f"{sizes.sum()} points in {len(sizes)} pillars\n"


def test_the_demo_needs_nothing_and_leaves_no_server(monkeypatch):
    monkeypatch.setenv("PILLARIZE_TLS_CERT", "meant for another server")
    for _ in range(2):
        said = pillarize("demo").stdout
    assert "8,446 pillars" in said
    assert Path("pillarize-demo/street.png").read_bytes().startswith(b"\x89PNG")
    assert "8,446" in pillarize("inspect", "pillarize-demo/street.npz").stdout
    pillarize("health", said.split()[0], "--timeout=0.2", status=1)
