"""The images and the compose file. The enforcer's container is never started."""

import json
import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from containers.chart import pod, render
from containers.compose import DOCKER, compose
from containers.detector import CONFIG, DETECTOR, RULE
from containers.image import Image
from containers.tools import call
from harness import ROOT, SCENARIOS, public_directory
from harness.alerts import load

pytestmark = pytest.mark.slow

HISTORY = "var/lib/steadyd-history"


@pytest.fixture(scope="module")
def image(steadyd):
    with public_directory() as directory:
        yield Image(directory, steadyd)


def deployed(source):
    """The daemon's arguments and its config file, and where a volume that lasts is mounted."""
    if source == "compose":
        service = compose()["steadyd"]
        [lasting] = (each["target"] for each in service["volumes"] if each["type"] == "volume")
        return service["command"], (DOCKER / "compose/steadyd.toml").read_text(), lasting
    defaults = render()
    container = pod(defaults["DaemonSet/steadyd"])[1]
    [lasting] = (m["mountPath"] for m in container["volumeMounts"] if "history" in m["name"])
    return container["args"], defaults["ConfigMap/steadyd"]["data"]["steadyd.toml"], lasting


def host_options(node, config):
    return [
        f"--volume={node.root}:/host:ro",
        f"--volume={node.write('config/steadyd.toml', config).parent}:/etc/steadyd:ro",
    ]


def until_history_is_written(daemon):
    metrics = daemon.metrics_when("a store", lambda m: m.select("steadyd_history_size_bytes"))
    assert metrics.state("history") == "ok"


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
def test_the_image_reads_the_host_with_the_deployed_arguments(source, image, node):
    arguments, config, _ = deployed(source)
    node.write("proc/meminfo", "MemTotal: 4000 kB\nMemFree: 1000 kB\nMemAvailable: 1234 kB\n")
    for name, text in {"state": "4: ACTIVE", "phys_state": "5: LinkUp"}.items():
        node.write(f"sys/class/infiniband/mlx5_0/ports/1/{name}", f"{text}\n")
    node.write("dev/kmsg", "3,1,5000000,-;nfs: server filer not responding, still trying\n")
    node.write("etc/hostname", "gpu-7\n")
    node.write("proc/sys/kernel/hostname", "steadyd-x7k2p\n")
    with image.serving(arguments, host_options(node, config)) as daemon:
        assert json.loads(daemon.get("/api/v1/report"))["node"] == "gpu-7"
        assert daemon.metrics().get("steadyd_memory_available_bytes") == 1234 * 1024
        daemon.metrics_when("the port", lambda scrape: scrape.select("steadyd_rdma_port_up"))
        events = "steadyd_kernel_events_total"
        daemon.metrics_when(
            "the kernel's line", lambda scrape: any(each.value for each in scrape.select(events))
        )


@pytest.mark.parametrize("arguments", [["run"], ["run", "--path.rootfs=/host"]], ids=" ".join)
def test_the_image_keeps_history_with_no_flag_for_it(image, node, arguments):
    store = image.root / HISTORY / "history.db"
    for path in store.parent.iterdir():
        path.unlink()
    with image.serving(arguments, host_options(node, "")) as daemon:
        until_history_is_written(daemon)
    assert store.stat().st_uid == 65532


@pytest.mark.parametrize("source", ["compose", "chart"])
def test_a_run_outlives_its_container(source, image, node, standin_dir):
    arguments, config, target = deployed(source)
    node.load_snapshot("6.12-idle")
    # The image's own /proc has the job, which is this test.
    arguments = [each for each in arguments if not each.startswith("--path.procfs")]
    node.write("scenario", f"gpus = 1\ngpu.0.processes = {os.getpid()}:1024\n")
    node.write("nvml.so", "").write_bytes((standin_dir / "libnvidia-ml.so.1").read_bytes())
    job = [
        "--env=NVML_STANDIN_SCENARIO=/host/scenario",
        "--env=STEADYD_NVML__LIBRARY=/host/nvml.so",
    ]

    def runs(options):
        listed = json.loads(call(*image.command(["runs", "--json"], options)))
        return [run["id"] for run in listed["runs"]]

    with public_directory() as volume:
        # As Docker fills a new volume. test_privileges.py covers the kubelet's directory.
        original = (image.root / target.lstrip("/")).stat()
        os.chown(volume, original.st_uid, original.st_gid)
        volume.chmod(original.st_mode)
        options = [*host_options(node, config), f"--volume={volume}:{target}"]
        with image.serving(arguments, options + job) as daemon:
            until_history_is_written(daemon)
            # With no volume, as `exec` needs none, this can only come from the daemon.
            first = daemon.wait_until("the run", lambda: runs([]))
        assert (volume / "history.db").stat().st_uid == 65532
        assert runs(options) == first
        with image.serving(arguments, options) as daemon:
            until_history_is_written(daemon)
            assert runs([]) == first


def test_the_image_understands_the_charts_variables(image):
    values = "gpu.expected=8,history.enabled=false,history.maxSize=1GiB,history.maxAge=7d"
    variables = pod(render(values)["DaemonSet/steadyd"])[1]["env"]
    options = [f"--env={each['name']}={each['value']}" for each in variables]
    config = tomllib.loads(call(*image.command(["config", "print"], options)))
    assert config["gpu"]["expected"] == 8
    assert config["history"] == {"enabled": False, "max_size": "1GiB", "max_age": "7d"}


def test_the_detectors_image_gets_the_verdict_as_its_values_run_it(image, node):
    container = image.build_on_debian(DETECTOR, "DETECTOR")
    values = load(DETECTOR / "values.yaml")
    node.load_snapshot("6.12-idle")
    node.load_scenario("busy-8gpu")
    node.write("dev/kmsg", "")
    node.start().metrics_when("fit", lambda scrape: scrape.get("steadyd_fitness", verdict="fit"))

    [mount] = values["extraVolumeMounts"]
    options = [
        f"--user={values['securityContext']['runAsUser']}",
        f"--volume={node.flags['--path.runtime']}:{mount['mountPath']}:ro",
    ]
    inside = image.run_in(container, options)
    [config] = values["settings"]["custom_plugin_monitors"]
    assert json.loads(call(*inside, "cat", config)) == CONFIG
    assert call(*inside, RULE["path"], *RULE["args"]) == "fit: 8 GPUs\n"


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
