"""The image, the compose file and the Helm chart. The enforcer's container is never started."""

import json
import re
import shutil
import threading
import tomllib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from containers.cluster import CHART, api_server
from containers.image import Image
from containers.tools import Refused, call, tool
from harness import ROOT, SCENARIOS, Server, free_address, public_directory

pytestmark = pytest.mark.slow

DOCKER = ROOT / "docker"


@pytest.fixture(scope="module")
def image(steadyd):
    with public_directory() as directory:
        yield Image(directory, steadyd)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def defaults(cluster):
    return cluster.install("steadyd")


@pytest.fixture(scope="module")
def customized(cluster, tmp_path_factory):
    """The other side of each switch, from a packaged chart, which can have no links."""
    directory = tmp_path_factory.mktemp("package")
    cluster.helm("package", CHART, "--destination", directory)
    [package] = directory.iterdir()
    return cluster.install(
        "other",
        "privileged=false,enforce.enabled=true,webConfigSecret=web,runtimeClassName=",
        "gpuNodeLabel=nvidia.com/gpu.deploy.client,nodeSelector.pool=7,priorityClassName=high",
        "podMonitor.endpoint.scheme=https,rules.labels.release=monitoring,podAnnotations.a=1",
        "config=[gpu]\nmax_processes = 3",
        chart=package,
    )


def compose(*options, files=("compose.yaml",)):
    names = [f"--file={DOCKER / name}" for name in files]
    text = call(tool("docker-compose"), *names, *options, "config", "--format=json")
    return json.loads(text)["services"]


def pod(daemon_set):
    spec = daemon_set["spec"]["template"]["spec"]
    [container] = spec["containers"]
    return spec, container


def selects(selector, daemon_set):
    labels = daemon_set["spec"]["template"]["metadata"]["labels"]
    return selector["matchLabels"].items() <= labels.items()


def test_the_image_serves_metrics_without_root_or_a_driver(image):
    with image.serving(image.config["Cmd"]) as daemon:
        metrics = daemon.metrics()
        assert metrics.get("steadyd_memory_available_bytes") > 0
        assert not metrics.select("steadyd_gpu_up")
    # It made this itself, so the owner is the user that it ran as.
    assert (image.root / "run/steadyd/api.sock").stat().st_uid == 65532


def test_the_image_knows_that_it_is_a_container_with_the_hosts_root_mounted(image):
    with public_directory() as host:
        check = ["check", "--json", "--fail-on=critical", "--path.rootfs=/host"]
        audit = json.loads(call(*image.command(check, [f"--volume={host}:/host:ro"])))
    assert audit["in_container"]


def test_the_image_is_small_and_has_no_other_program(image):
    files = [path for path in image.root.rglob("*") if path.is_file() and not path.is_symlink()]
    assert sum(path.stat().st_size for path in files) < 20e6
    assert [path.name for path in files if path.parent.name in ("bin", "sbin")] == ["steadyd"]


def test_the_image_loads_a_driver_added_as_the_toolkit_adds_it(image, standin_dir):
    [libraries] = image.root.glob("usr/lib/*-linux-gnu")
    # NVIDIA's library was linked when these were still apart from libc.
    for name in ("libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"):
        assert (libraries / name).is_file()
    name = "libnvidia-ml.so.1"
    with public_directory() as directory:
        shutil.copytree(SCENARIOS["busy-8gpu"].parent, directory, dirs_exist_ok=True)
        options = [
            f"--volume={standin_dir / name}:/{libraries.relative_to(image.root)}/{name}:ro",
            f"--volume={directory}:/scenarios:ro",
            "--env=NVML_STANDIN_SCENARIO=/scenarios/busy-8gpu.scenario",
        ]
        with image.serving(["run"], options) as daemon:
            metrics = daemon.metrics_when("GPUs", lambda scrape: scrape.select("steadyd_gpu_up"))
    assert [gpu.value for gpu in metrics.select("steadyd_gpu_up")] == [1] * 8


@pytest.mark.parametrize("source", ["compose", "chart"])
def test_the_image_reads_the_host_with_the_deployed_arguments(source, image, node, defaults):
    if source == "compose":
        arguments = compose()["steadyd"]["command"]
        config = (DOCKER / "compose/steadyd.toml").read_text()
    else:
        arguments = pod(defaults["DaemonSet/steadyd"])[1]["args"]
        config = defaults["ConfigMap/steadyd"]["data"]["steadyd.toml"]
    node.write("proc/meminfo", "MemTotal: 4000 kB\nMemFree: 1000 kB\nMemAvailable: 1234 kB\n")
    (node.root / "sys").mkdir()
    options = [
        f"--volume={node.root}:/host:ro",
        f"--volume={node.write('config/steadyd.toml', config).parent}:/etc/steadyd:ro",
    ]
    with image.serving(arguments, options) as daemon:
        assert daemon.metrics().get("steadyd_memory_available_bytes") == 1234 * 1024


def test_compose_publishes_on_loopback_only():
    services = compose("--profile=enforce")
    published = {
        (name, port.get("host_ip"), port["published"])
        for name, service in services.items()
        for port in service.get("ports", [])
    }
    assert published == {
        ("steadyd", "127.0.0.1", "19841"),
        ("prometheus", "127.0.0.1", "9090"),
        ("alertmanager", "127.0.0.1", "9093"),
        ("grafana", "127.0.0.1", "3000"),
    }
    assert {service.get("network_mode") for service in services.values()} == {None, "none"}


def test_compose_enforces_only_when_asked():
    assert set(compose()) == {"steadyd", "prometheus", "alertmanager", "grafana"}
    assert compose("--profile=enforce")["enforce"]["network_mode"] == "none"


def test_compose_asks_for_gpus_unless_told_not_to():
    assert "nvidia" in json.dumps(compose()["steadyd"]["deploy"])
    without = compose(files=("compose.yaml", "compose.no-gpu.yaml"))["steadyd"]
    assert "nvidia" not in json.dumps(without.get("deploy"))
    assert not without.get("environment")


def test_compose_provisions_from_files_that_exist_and_load(tmp_path):
    services = compose()
    # Docker would mount an empty directory in place of a missing file.
    for name in ("prometheus", "alertmanager", "grafana"):
        for volume in services[name]["volumes"]:
            if volume["type"] == "bind":
                source, copy = Path(volume["source"]), tmp_path / volume["target"].lstrip("/")
                copy.parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)

    checked = call("promtool", "check", "config", tmp_path / "etc/prometheus/prometheus.yml")
    assert f"{len(list(ROOT.glob('alerts/*.yml')))} rule files found" in checked
    call("amtool", "check-config", tmp_path / "etc/alertmanager/alertmanager.yml")

    provisioning = tmp_path / "etc/grafana/provisioning"
    [boards] = re.findall(r"path: /(\S+)", (provisioning / "dashboards/steadyd.yml").read_text())
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert tmp_path / home.lstrip("/") in (tmp_path / boards).iterdir()

    ours, original = (
        re.sub(r"(?m)^ *#.*\n", "", (directory / "datasources/steadyd.yml").read_text())
        for directory in (provisioning, ROOT / "dashboards/provisioning")
    )
    assert ours == original.replace("127.0.0.1", "prometheus")


def test_the_daemon_set_sees_the_node_and_reserves_no_gpu(defaults):
    spec, container = pod(defaults["DaemonSet/steadyd"])
    assert spec["hostPID"] and spec["runtimeClassName"] == "nvidia"
    assert {"key": "nvidia.com/gpu", "operator": "Exists"} in spec["tolerations"]
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"} in container["env"]
    assert set(container["resources"]["limits"]) == {"memory"}
    writable = [m["mountPath"] for m in container["volumeMounts"] if not m.get("readOnly")]
    assert writable == ["/run/steadyd"]
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    assert container["image"] == f"example/steadyd:{version}"


def test_the_daemon_set_leaves_a_node_whose_driver_is_being_upgraded(defaults):
    affinity = pod(defaults["DaemonSet/steadyd"])[0]["affinity"]["nodeAffinity"]
    [term] = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    avoided = {r["key"]: r["values"] for r in term["matchExpressions"] if r["operator"] == "NotIn"}
    for component in ("client", "device-plugin"):
        assert "paused-for-driver-upgrade" in avoided[f"nvidia.com/gpu.deploy.{component}"]


def test_the_chart_enforces_only_when_asked_and_apart_from_the_daemon(defaults, customized):
    assert [name for name in defaults if "enforce" in name] == []
    daemon = customized["DaemonSet/other-steadyd"]
    enforcer = customized["DaemonSet/other-steadyd-enforce"]
    assert pod(enforcer)[1]["args"][0] == "enforce"

    policy = customized["NetworkPolicy/other-steadyd-enforce"]["spec"]
    assert policy.keys() == {"podSelector", "policyTypes"}
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    assert selects(policy["podSelector"], enforcer) and not selects(policy["podSelector"], daemon)
    scraped = customized["PodMonitor/other-steadyd"]["spec"]["selector"]
    assert selects(scraped, daemon) and not selects(scraped, enforcer)


def test_the_chart_takes_its_values(customized):
    spec, container = pod(customized["DaemonSet/other-steadyd"])
    assert "runtimeClassName" not in spec
    assert spec["nodeSelector"] == {
        "kubernetes.io/os": "linux",
        "nvidia.com/gpu.deploy.client": "true",
        "pool": "7",
    }
    assert container["securityContext"]["runAsNonRoot"]
    assert "privileged" not in container["securityContext"]
    assert "--web.config.file=/etc/steadyd-web/web.yml" in container["args"]
    assert "tcpSocket" in container["livenessProbe"] and "tcpSocket" in container["readinessProbe"]
    config = customized["ConfigMap/other-steadyd"]["data"]["steadyd.toml"]
    assert tomllib.loads(config) == {"gpu": {"max_processes": 3}}


@pytest.mark.parametrize("release", ["defaults", "customized"])
def test_the_chart_carries_every_rule_and_dashboard(release, request):
    stored = request.getfixturevalue(release).values()
    names = [
        rule.get("alert") or rule["record"]
        for item in stored
        if item["kind"] == "PrometheusRule"
        for group in item["spec"]["groups"]
        for rule in group["rules"]
    ]
    rules = "".join(path.read_text() for path in ROOT.glob("alerts/*.yml"))
    assert "SteadydDown" in names
    assert sorted(names) == sorted(re.findall(r"- (?:alert|record): (\S+)", rules))

    boards = [item["data"] for item in stored if "grafana_dashboard" in item["metadata"]["labels"]]
    assert boards
    assert {name: text for board in boards for name, text in board.items()} == {
        path.name: path.read_text() for path in ROOT.glob("dashboards/json/*.json")
    }


def test_the_pod_monitor_names_the_node_and_keeps_a_workloads_labels(defaults, tmp_path):
    [endpoint] = defaults["PodMonitor/steadyd"]["spec"]["podMetricsEndpoints"]
    (tmp_path / "metrics").write_text('workload{namespace="ml",pod="train-0"} 1\nhost 1\n')
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as target:
        threading.Thread(target=target.serve_forever, daemon=True).start()
        # The labels and keys of the scrape job that the operator makes of a PodMonitor.
        own = {"namespace": "steadyd", "pod": "steadyd-x7k2p", "container": "steadyd"}
        own["__meta_kubernetes_pod_node_name"] = "gpu-7"
        keys = {"sourceLabels": "source_labels", "targetLabel": "target_label"}
        job = {
            "job_name": "steadyd",
            "scrape_interval": "1s",
            "honor_labels": endpoint["honorLabels"],
            "static_configs": [{"targets": [f"127.0.0.1:{target.server_port}"], "labels": own}],
            "relabel_configs": [
                {keys.get(key, key): value for key, value in step.items()}
                for step in endpoint["relabelings"]
            ],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        address = free_address()
        command = ["prometheus", f"--web.listen-address={address}"]
        command += [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/d"]
        with Server(command, address) as prometheus:
            query = "/api/v1/series?match[]=host&match[]=workload"
            series = prometheus.wait_until(
                "a scrape", lambda: json.loads(prometheus.get(query))["data"]
            )
        target.shutdown()
    node = {"job": "steadyd", "instance": "gpu-7", "node": "gpu-7"}
    assert {labels.pop("__name__"): labels for labels in series} == {
        "host": node,
        "workload": {**node, "namespace": "ml", "pod": "train-0"},
    }


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("hostPID:", "hostPid:", "hostPid"),
        ("{name: proc, mountPath", "{name: porc, mountPath", 'Not found: "porc"'),
        ("operator: NotIn", "operator: Not", "not a valid selector operator"),
        ("honorLabels:", "honourLabels:", "honourLabels"),
    ],
)
def test_the_api_server_refuses_a_planted_fault(cluster, right, wrong, complaint):
    templates = [f"--show-only=templates/{name}.yaml" for name in ("daemon", "podmonitor")]
    manifests = cluster.helm("template", "a", CHART, "--set=image.repository=a", *templates)
    with pytest.raises(Refused, match=complaint):
        cluster.kubectl("create", "--dry-run=server", "-f-", stdin=manifests.replace(right, wrong))
