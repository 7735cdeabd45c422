"""The manifests, before a real API server and as local processes. No container runs here."""

import json
import re
import subprocess
import zipfile

import pytest
import yaml

from covercube import InputError
from k8s.render import check, render
from tests.processes import PATH, TOOLS, Process, free_port, wait_until

pytestmark = pytest.mark.server

OVERLAYS = ("operator", "plain", "season", "train")
REMOTE = "output: s3://bucket/out\nsources: {s: {files: 's3://bucket/a.tif'}}\nlayers: {v: s}\n"


@pytest.fixture(autouse=True)
def tools_on_path(monkeypatch):
    monkeypatch.setenv("PATH", PATH)


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, (store, peer, port) = tmp_path_factory.mktemp("k8s"), (free_port() for _ in range(3))
    subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], check=True, capture_output=True)
    (folder / "tokens").write_text("testtoken,admin,1,system:masters\n")
    etcd = f"http://127.0.0.1:{store}"
    urls = (
        f"--listen-client-urls={etcd}",
        f"--advertise-client-urls={etcd}",
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
    )
    options = f"""--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
        --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=../tokens --authorization-mode=RBAC
        --service-account-key-file=../key --service-account-signing-key-file=../key
        --service-account-issuer=https://127.0.0.1:{port} --service-cluster-ip-range=10.0.0.0/24"""
    login = (
        f"--server=https://127.0.0.1:{port}",
        "--token=testtoken",
        f"--certificate-authority={folder}/api/certs/apiserver.crt",
    )

    def kubectl(*arguments, given=None):
        command = [TOOLS / "cluster/bin/kubectl", f"--cache-dir={folder}/cache", *login, *arguments]
        return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout

    with (
        Process(folder / "etcd", "etcd", *urls, port=store),
        Process(folder / "api", "kube-apiserver", *options.split(), port=port),
    ):
        wait_until(lambda: kubectl("get", "--raw", "/readyz"), "the API server")
        with zipfile.ZipFile(next((TOOLS / "cluster/operator").glob("*.whl"))) as wheel:
            for name in (name for name in wheel.namelist() if "/crds/" in name):
                kubectl("create", "-f", "-", given=wheel.read(name).decode())
        kubectl("wait", "--for=condition=established", "crd", "--all")
        kubectl(
            "label",
            "namespace",
            "default",
            *(f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")),
        )
        kubectl("create", "serviceaccount", "covercube", "--save-config")
        yield kubectl


def rendered(folder, text):
    (folder / "recipe.yaml").write_text(text)
    paths = render(folder / "recipe.yaml", "example.org/covercube:1", "example.org/covercube:1-cuda", folder)
    return {path.stem: list(yaml.safe_load_all(path.read_text())) for path in paths}


def pods(value):
    """Every pod spec, however deep."""
    if isinstance(value, dict) and "containers" in value:
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from pods(inner)


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_api_server_accepts_the_manifests_under_the_restricted_policy(tmp_path, kubectl, overlay):
    documents = rendered(tmp_path, REMOTE)[overlay]
    apply = "apply", "--dry-run=server", "--warnings-as-errors", "-f", "-"
    kubectl(*apply, given=yaml.safe_dump_all(documents))
    # The policy does not look inside the operator's resources, so each pod is also offered by itself.
    for spec in pods(documents):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}}
        kubectl(*apply, given=json.dumps(pod | {"spec": spec}))
        (container,) = spec["containers"]
        assert container["image"] == "example.org/covercube:1" + "-cuda" * (
            "nvidia.com/gpu" in container["resources"]["limits"]
        )
    with pytest.raises(subprocess.CalledProcessError):
        kubectl(*apply, given=json.dumps(pod | {"spec": spec | {"securityContext": {}}}))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("s3://bucket/a", "a", "pods cannot see"), ("s3://", "https://me:key@", "may hold a credential")],
)
def test_a_recipe_that_cannot_work_in_a_pod_is_refused(tmp_path, old, new, message):
    (tmp_path / "recipe.yaml").write_text(REMOTE.replace(old, new))
    with pytest.raises(InputError, match=message):
        check(tmp_path / "recipe.yaml")


def test_the_compose_file_is_valid(monkeypatch):
    monkeypatch.setenv("S3_KEY", "testkey")
    monkeypatch.setenv("S3_SECRET", "testsecret")
    services = subprocess.check_output(
        ["docker-compose", "-f", TOOLS.parent / "deploy/compose.yaml", "--profile", "job", "config", "--services"]
    )
    assert set(services.split()) == {b"s3", b"scheduler", b"worker", b"run"}


def play_kubelet(folder, documents, secret, started):
    """Start each container's command with its environment, on loopback. Returns the one that runs covercube."""
    port, jobs = free_port(), []
    for name, text in next(each for each in documents if each["kind"] == "ConfigMap")["data"].items():
        (folder / name).write_text(text)
    for number, spec in enumerate(pods(documents)):
        (container,) = spec["containers"]
        assert container["envFrom"] == [{"secretRef": {"name": "covercube-credentials", "optional": True}}]
        downward = {"POD_IP": "127.0.0.1", "OMP_NUM_THREADS": "1"}
        env = secret | {each["name"]: each.get("value") or downward[each["name"]] for each in container["env"]}
        if any(each["kind"] == "DaskJob" for each in documents) and container["name"] != "scheduler":
            env |= {"DASK_SCHEDULER_ADDRESS": f"tcp://127.0.0.1:{port}", "DASK_WORKER_NAME": f"worker-{number}"}
        text = re.sub(r"\$\((\w+)\)", lambda match, env=env: env[match[1]], "\n".join(container["command"]))
        text = (
            text.replace("covercube-scheduler", "127.0.0.1")
            .replace("8786", str(port))
            .replace("/recipe/", f"{folder}/")
        )
        process = started(Process(folder / f"pod{number}", *text.split("\n"), **env))
        jobs += [process] if text.startswith("covercube") else []
    (job,) = jobs
    return job


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("overlays", [("operator",), ("plain",), ("train", "season")])
def test_the_manifests_commands_complete_the_demo(tmp_path, bucket, demo, started, overlays):
    output = bucket.folder()
    for overlay in overlays:
        job = play_kubelet(tmp_path, rendered(tmp_path, demo.recipe(output))[overlay], bucket.env, started)
        assert job.wait() == 0, job.log
    demo.check(output)
