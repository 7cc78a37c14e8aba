"""The Compose file and the manifests, checked by their tools and against the real programs."""

import json
import os
import subprocess

import pytest
import trustme
import yaml
from ops_support import ROOT, needs, run

from server_process import server

DOCKER = ROOT / "docker"
SOCKET = "unix:/run/pillarize/socket"


def server_container(deployment):
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    return container


def test_the_example_client_shares_memory_with_the_server(programs, served):
    printed = run(programs / "pillarize-example-client", served[1], "2")
    assert printed.count("pillars by shared_memory\n") == 2


def test_a_server_takes_the_deployments_settings_and_passes_its_probes_under_mutual_tls(
    programs, tmp_path, monkeypatch
):
    manifest = (DOCKER / "kubernetes/gpu/deployment.yaml").read_text()
    for folder in ("/etc/pillarize/tls", "/run/pillarize"):
        manifest = manifest.replace(folder, str(tmp_path))
    container = server_container(yaml.safe_load(manifest.replace(":9090", ":0")))
    known = run(programs / "pillarize-server", "--help")
    for variable in (each for each in container["env"] if each["name"] != "POD_IP"):
        assert f"{variable['name']})" in known
        monkeypatch.setenv(variable["name"], variable["value"].replace("$(POD_IP)", "127.0.0.1"))
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)

    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    issued = authority.issue_cert("pillarize")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "tls.crt")
    issued.private_key_pem.write_to_path(tmp_path / "tls.key")

    probes = [
        container[f"{k}Probe"]["exec"]["command"] for k in ("startup", "readiness", "liveness")
    ]
    with server(
        "pillarize-server",
        *("--listen", "127.0.0.1:0", "--listen", f"unix:{tmp_path}/socket"),
        *("--device", "cpu", "--tls-client-ca", tmp_path / "ca.crt"),
    ) as (tcp, _):
        for probe in probes:
            run(*probe)
        assert subprocess.run(["pillarize-probe", tcp]).returncode == 1
    assert subprocess.run(probes[0]).returncode == 1


@needs("kustomize")
@pytest.mark.parametrize(("folder", "device", "gpus"), [("gpu", "cuda", 1), ("cpu", "cpu", None)])
def test_kustomize_builds_manifests_that_agree(folder, device, gpus):
    built = yaml.safe_load_all(run("kustomize", "build", DOCKER / "kubernetes" / folder))
    found = {each["kind"]: each for each in built}
    deployment = found["Deployment"]
    labels = deployment["spec"]["template"]["metadata"]["labels"]
    assert deployment["spec"]["selector"]["matchLabels"] == labels
    assert found["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == labels
    assert found["Service"]["spec"]["selector"] == labels
    assert found["Service"]["spec"]["clusterIP"] == "None"
    scaled = found["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert scaled["name"] == deployment["metadata"]["name"]

    container = server_container(deployment)
    assert {"name": "PILLARIZE_DEVICE", "value": device} in container["env"]
    assert container["resources"]["limits"].get("nvidia.com/gpu") == gpus


@needs("docker-compose")
def test_compose_publishes_on_loopback_and_gives_each_client_its_servers_socket():
    command = ["docker-compose", "-f", DOCKER / "compose.yaml", "--profile", "gpu", "config"]
    services = json.loads(run(*command, "--format", "json"))["services"]
    for suffix in ("", "-gpu"):
        serving, client = services[f"server{suffix}"], services[f"client{suffix}"]
        assert [port["host_ip"] for port in serving["ports"]] == ["127.0.0.1"]
        assert (client["user"], client["volumes"]) == (serving["user"], serving["volumes"])
        assert client["command"] == [SOCKET]
        assert SOCKET.startswith(f"unix:{client['volumes'][0]['target']}/")
