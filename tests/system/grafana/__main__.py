"""Serves the tests' cluster until interrupted, to preview the dashboards with."""

import shutil
import signal
from contextlib import suppress
from pathlib import Path

from harness import binary, build_standin, public_directory

from .cluster import RUN, cluster

signal.signal(signal.SIGTERM, signal.default_int_handler)
with public_directory() as directory, suppress(KeyboardInterrupt):
    steadyd = Path(shutil.copy(binary(), directory))
    build_standin(directory / "standin")
    with cluster(steadyd, directory / "standin", directory) as running:
        print(f"Prometheus: {running.prometheus.address}")
        print(f"The slow node of run {RUN}: {running.slow.daemon.address}", flush=True)
        signal.pause()
