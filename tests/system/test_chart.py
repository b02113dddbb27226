"""The Helm chart, in a real API server with its DaemonSet controller. No pod ever starts."""

import json
import shutil
import threading
import tomllib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from containers.chart import CHART, pod, render
from containers.cluster import LIMITED_CLASS, api_server
from containers.tools import Refused, call
from harness import ROOT, Server, free_address, wait_until
from harness.alerts import ALERTS, RULES, alerts_in, load

pytestmark = pytest.mark.slow

RELEASED_VALUES = ROOT / "tests/system/containers/released-values.yaml"
HISTORY = "/var/lib/steadyd-history"
ON_THE_NODE = {"hostPath": {"path": HISTORY, "type": "DirectoryOrCreate"}}
# The taint of each GPU node.
TAINTS = {
    "healthy": None,
    "cordoned": {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"},
    "not-ready": {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"},
    "reserved": {"key": "team", "value": "vision", "effect": "NoSchedule"},
    "quarantined": {"key": "example.com/unfit", "effect": "NoExecute"},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as cluster:
        for name, taint in TAINTS.items():
            cluster.add_node(name, {"nvidia.com/gpu.present": "true"}, [taint] if taint else [])
        cluster.add_node("no-gpu", {}, [])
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
        "gpu.expected=8,extraArgs={--log.level=debug},enforce.extraArgs={--log.format=json}",
        "extraEnv[0].name=NVIDIA_VISIBLE_DEVICES,extraEnv[0].value=GPU-0,podLabels.b=2",
        "extraVolumes[0].name=more,extraVolumes[0].hostPath.path=/opt",
        "extraVolumeMounts[0].name=more,extraVolumeMounts[0].mountPath=/more",
        "serviceAccount.name=own,serviceAccount.annotations.c=3",
        "networkPolicy.from[0].namespaceSelector.matchLabels.name=monitoring",
        "config=[gpu]\nmax_processes = 3",
        chart=package,
    )


def annotations(daemon_set):
    return daemon_set["spec"]["template"]["metadata"]["annotations"]


def selects(selector, daemon_set):
    labels = daemon_set["spec"]["template"]["metadata"]["labels"]
    return selector["matchLabels"].items() <= labels.items()


def rules(objects):
    files = [item for item in objects.values() if item["kind"] == "PrometheusRule"]
    return [rule for file in files for group in file["spec"]["groups"] for rule in group["rules"]]


def history_volume(daemon_set):
    """What is mounted where the daemon is told to keep its history."""
    spec, container = pod(daemon_set)
    assert f"--path.history={HISTORY}" in container["args"]
    [name] = (m["name"] for m in container["volumeMounts"] if m["mountPath"] == HISTORY)
    [volume] = (volume for volume in spec["volumes"] if volume["name"] == name)
    return {key: value for key, value in volume.items() if key != "name"}


def nodes_with_a_pod(cluster, release):
    """Once the controller has made every pod that it wants."""

    def settled():
        status = cluster.objects(release, "daemonsets")[f"DaemonSet/{release}"]["status"]
        return 0 < status["desiredNumberScheduled"] == status["currentNumberScheduled"]

    wait_until("the pods", settled)
    nodes = set()
    for item in cluster.objects(release, "pods").values():
        affinity = item["spec"]["affinity"]["nodeAffinity"]
        [term] = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        nodes.update(term["matchFields"][0]["values"])
    return nodes


def refusal(cluster, release):
    """Why the controller could not make a pod."""

    def failures():
        events = cluster.objects(release, "events").values()
        return [event["message"] for event in events if event["reason"] == "FailedCreate"]

    return wait_until("a refused pod", failures)[0]


def test_the_daemon_set_sees_the_node_and_reserves_no_gpu(defaults):
    spec, container = pod(defaults["DaemonSet/steadyd"])
    assert spec["hostPID"] and spec["runtimeClassName"] == "nvidia"
    assert container["env"] == [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]
    assert set(container["resources"]["limits"]) == {"memory"}
    writable = [m["mountPath"] for m in container["volumeMounts"] if not m.get("readOnly")]
    assert writable == ["/run/steadyd", HISTORY]
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    assert container["image"] == f"example/steadyd:{version}"


def test_the_history_is_on_the_node_wherever_the_values_say(defaults):
    assert history_volume(defaults["DaemonSet/steadyd"]) == ON_THE_NODE
    moved = render("history.path=/data/history,history.unprivileged=initContainer")
    assert history_volume(moved["DaemonSet/steadyd"])["hostPath"]["path"] == "/data/history"
    assert "initContainers" not in pod(moved["DaemonSet/steadyd"])[0]


@pytest.mark.parametrize(
    ("value", "volume"), [("emptyDir", {"emptyDir": {}}), ("hostPath", ON_THE_NODE)]
)
def test_an_unprivileged_pod_keeps_history_with_no_root(value, volume):
    daemon = render(f"privileged=false,history.unprivileged={value}")["DaemonSet/steadyd"]
    assert history_volume(daemon) == volume
    assert "initContainers" not in pod(daemon)[0]


def test_an_unprivileged_pod_gets_root_for_its_history_only_when_asked(cluster, customized):
    assert "initContainers" not in pod(customized["DaemonSet/other-steadyd"])[0]
    objects = cluster.install("steadyd-init", "privileged=false,history.unprivileged=initContainer")
    assert nodes_with_a_pod(cluster, "steadyd-init") == set(TAINTS)
    assert history_volume(objects["DaemonSet/steadyd-init"]) == ON_THE_NODE
    spec, container = pod(objects["DaemonSet/steadyd-init"])
    [init] = spec["initContainers"]
    [mount] = init["volumeMounts"]
    assert mount in container["volumeMounts"] and mount["mountPath"] == HISTORY
    capabilities = {"drop": ["ALL"], "add": ["CHOWN", "SETUID", "SETGID"]}
    assert init["securityContext"]["capabilities"] == capabilities


def test_with_history_off_nothing_is_made_for_it():
    values = "history.enabled=false,privileged=false,history.unprivileged=initContainer"
    spec, container = pod(render(values)["DaemonSet/steadyd"])
    assert {"name": "STEADYD_HISTORY__ENABLED", "value": "false"} in container["env"]
    assert "history" not in json.dumps(spec)


def test_a_gpu_node_gets_a_pod_whatever_its_taints(cluster, defaults):
    assert nodes_with_a_pod(cluster, "steadyd") == set(TAINTS)


def test_a_pod_is_critical_and_has_an_account_but_no_token(cluster, defaults):
    nodes_with_a_pod(cluster, "steadyd")
    spec = next(iter(cluster.objects("steadyd", "pods").values()))["spec"]
    # From here up, the kubelet does not evict.
    assert spec["priority"] >= 2_000_000_000
    assert spec["serviceAccountName"] == "steadyd"
    assert not any("projected" in volume for volume in spec["volumes"])
    assert defaults["ServiceAccount/steadyd"]["automountServiceAccountToken"] is False


@pytest.mark.parametrize(("name", "used"), [("", "default"), ("theirs", "theirs")])
def test_the_chart_can_use_an_account_that_exists(name, used):
    objects = render(f"serviceAccount.create=false,serviceAccount.name={name}")
    assert pod(objects["DaemonSet/steadyd"])[0]["serviceAccountName"] == used
    assert [key for key in objects if key.startswith("ServiceAccount/")] == []


def test_a_limited_priority_class_is_admitted_with_the_quota(cluster):
    cluster.install("steadyd-no-quota", f"priorityClassName={LIMITED_CLASS}")
    assert "insufficient quota" in refusal(cluster, "steadyd-no-quota")
    cluster.install("steadyd-quota", f"priorityClassName={LIMITED_CLASS},priorityQuota=true")
    assert nodes_with_a_pod(cluster, "steadyd-quota") == set(TAINTS)


@pytest.mark.parametrize(
    ("version", "priority", "has_quota"),
    [
        ("v1.33.5-gke.1200", "system-node-critical", True),
        ("v1.33.5-gke.1200", "high", False),
        ("v1.33.5-eks-113cf36", "system-node-critical", False),
    ],
)
def test_only_gke_gets_the_quota_unasked(version, priority, has_quota):
    objects = render(f"priorityClassName={priority}", options=[f"--kube-version={version}"])
    assert ("ResourceQuota/steadyd" in objects) == has_quota


def test_nri_mode_needs_no_runtime_class(cluster, defaults):
    cluster.install("steadyd-no-class", "runtimeClassName=deleted")
    assert 'RuntimeClass "deleted" not found' in refusal(cluster, "steadyd-no-class")

    objects = cluster.install("steadyd-nri", "runtimeClassName=deleted,nri=true")
    assert nodes_with_a_pod(cluster, "steadyd-nri") == set(TAINTS)
    daemon = objects["DaemonSet/steadyd-nri"]
    spec, container = pod(daemon)
    request = f"nvidia.cdi.k8s.io/container.{container['name']}"
    assert annotations(daemon)[request] == "management.nvidia.com/gpu=all"
    assert request not in annotations(defaults["DaemonSet/steadyd"])

    # The kubelet waits only for a volume that a container mounts.
    ready = {"path": "/run/nvidia/validations/toolkit-ready", "type": "File"}
    [name] = [volume["name"] for volume in spec["volumes"] if volume.get("hostPath") == ready]
    assert name in [mount["name"] for mount in container["volumeMounts"]]


def test_the_network_policy_opens_nothing_unasked(defaults, customized):
    policy = defaults["NetworkPolicy/steadyd"]["spec"]
    assert selects(policy["podSelector"], defaults["DaemonSet/steadyd"])
    assert policy.keys() == {"podSelector", "policyTypes"} and policy["policyTypes"] == ["Egress"]
    assert "NetworkPolicy/steadyd" not in render("networkPolicy.enabled=false")

    policy = customized["NetworkPolicy/other-steadyd"]["spec"]
    assert not selects(policy["podSelector"], customized["DaemonSet/other-steadyd-enforce"])
    assert policy["policyTypes"] == ["Ingress", "Egress"] and "egress" not in policy
    [port] = pod(customized["DaemonSet/other-steadyd"])[1]["ports"]
    assert policy["ingress"] == [
        {
            "from": [{"namespaceSelector": {"matchLabels": {"name": "monitoring"}}}],
            "ports": [{"port": port["containerPort"], "protocol": "TCP"}],
        }
    ]


def test_the_first_releases_values_still_install(cluster, tmp_path):
    # As after `helm upgrade --reuse-values`, which gives a newer value no default.
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(RELEASED_VALUES, chart / "values.yaml")
    objects = cluster.install("steadyd-old", "enforce.enabled=true", chart=chart)
    assert {rule.get("alert") for rule in rules(objects)} >= set(RULES)
    assert history_volume(objects["DaemonSet/steadyd-old"]) == ON_THE_NODE
    # They tolerate what they did, and the controller adds the cordon.
    assert nodes_with_a_pod(cluster, "steadyd-old") == {"healthy", "cordoned"}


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


def test_the_chart_passes_on_what_is_extra(customized):
    daemon = customized["DaemonSet/other-steadyd"]
    spec, container = pod(daemon)
    enforcer = pod(customized["DaemonSet/other-steadyd-enforce"])[1]
    assert container["args"][-1] == "--log.level=debug"
    assert enforcer["args"][-2:] == ["--path.state=/var/lib/steadyd", "--log.format=json"]
    extra = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "GPU-0"}
    assert container["env"] == [{"name": "STEADYD_GPU__EXPECTED", "value": "8"}, extra]
    assert enforcer["env"] == [extra]
    assert spec["volumes"][-1]["hostPath"]["path"] == "/opt"
    assert container["volumeMounts"][-1] == {"name": "more", "mountPath": "/more"}
    assert selects({"matchLabels": {"b": "2"}}, daemon)
    assert spec["serviceAccountName"] == "own"
    assert customized["ServiceAccount/own"]["metadata"]["annotations"]["c"] == "3"


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("rules.disabled.SteadydDwon=true", "SteadydDwon, which is not an alert.* SteadydDown,"),
        ("rules.disabled.SteadydDwon=false", "SteadydDwon, which is not an alert"),
        ("rules.disabled.SteadydDown=no", "disabled.SteadydDown.*boolean"),
        ("rules.dcgmNames=no", "dcgmNames.*boolean"),
        ("rules.runbookUrl=wiki/runbook", "runbookUrl"),
        ("rules.runbookUrl=https://wiki.example/runbook#top", "runbookUrl"),
        ("gpu.expected=eight", "gpu.expected.*integer"),
        ("gpu.expected=-1", "gpu.expected"),
        ("gpu.max_processes=3", "max_processes"),
        ("history.enabled=no", "history.enabled.*boolean"),
        ("history.maxSize=512Mi", "maxSize"),
        ("history.maxAge=90", "maxAge"),
        ("history.max_size=1GiB", "max_size"),
        ("history.path=history", "history.path"),
        ("history.path=/var/lib/steadyd", "history.path"),
        ("history.unprivileged=chown", "history.unprivileged"),
        ("networkPolicy.form[0].podSelector=a", "form"),
    ],
)
def test_a_mistaken_value_is_named(value, complaint):
    with pytest.raises(Refused, match=complaint):
        render(value)


def test_one_alert_can_be_left_out(defaults):
    kept = rules(render("rules.disabled.SteadydGpuLost=true,rules.disabled.SteadydDown=false"))
    left_out = [rule for rule in rules(defaults) if rule not in kept]
    assert left_out == [RULES["SteadydGpuLost"]]


def test_a_file_with_no_alert_left_is_left_out(defaults):
    names = [rule["alert"] for rule in alerts_in(ALERTS / "daemon.yml")]
    objects = render(*(f"rules.disabled.{name}=true" for name in names))
    files = {key for key in defaults if key.startswith("PrometheusRule/")}
    assert files - objects.keys() == {"PrometheusRule/steadyd-daemon"}


def test_dcgm_exporters_names_are_recorded_only_on_request():
    usual, asked = render(), render("rules.dcgmNames=true")
    added = asked.pop("PrometheusRule/steadyd-dcgm-exporter")
    assert added["spec"] == load(ALERTS / "compat/dcgm-exporter.yml")
    assert asked == usual


def test_one_address_gives_every_alert_its_runbook(tmp_path):
    address = "https://wiki.example/steadyd/runbook?version=2&view=page"
    objects = render(f"rules.runbookUrl={address}")
    alerts = {rule["alert"]: rule["annotations"] for rule in rules(objects) if "alert" in rule}
    assert alerts == {
        name: {**rule["annotations"], "runbook_url": f"{address}#{name.lower()}"}
        for name, rule in RULES.items()
    }
    (tmp_path / "rules").write_text(
        json.dumps({"groups": [{"name": "a", "rules": rules(objects)}]})
    )
    call("promtool", "check", "rules", tmp_path / "rules")


@pytest.mark.parametrize("release", ["defaults", "customized"])
def test_the_chart_carries_every_rule_and_dashboard(release, request):
    stored = request.getfixturevalue(release).values()
    files = [item["spec"] for item in stored if item["kind"] == "PrometheusRule"]
    assert files and files == [load(path) for path in sorted(ALERTS.glob("*.yml"))]

    boards = [
        item["data"] for item in stored if "grafana_dashboard" in item["metadata"].get("labels", {})
    ]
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
