"""The pace of retries, which takes too long to watch for `cargo test`."""

import shutil
import time

from harness import wait_until


def test_a_driver_that_stays_down_is_tried_at_least_every_30_s(node):
    node.load_snapshot("6.12-idle")
    node.load_scenario("version-mismatch")
    calls = node.write("calls", "")
    node.env["NVML_STANDIN_CALLS"] = str(calls)
    node.start()
    # Pauses that doubled from 1 s without a limit would pass 30 s before the seventh try.
    for tries in range(1, 8):
        wait_until(f"try {tries}", lambda n=tries: calls.read_text().count("nvmlInit") >= n, 30)
    assert calls.read_text().count("nvmlInit") == 7


def test_a_library_that_is_installed_late_is_found_within_30_s(node, standin_dir):
    node.load_snapshot("6.12-idle")
    node.load_scenario("training")
    node.write("sys/bus/pci/devices/0000:00:00.0/vendor", "0x8086\n")
    libraries = node.write("lib/other", "").parent
    node.env["LD_LIBRARY_PATH"] = str(libraries)
    daemon = node.start()
    # By then the pauses are at their longest.
    time.sleep(35)
    assert daemon.metrics().state("gpu") == "unsupported"
    shutil.copy(standin_dir / "libnvidia-ml.so.1", libraries)
    wait_until("the GPUs", lambda: daemon.metrics().state("gpu") == "ok", 30)
