"""The pace of retries, which takes too long to watch for `cargo test`."""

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
