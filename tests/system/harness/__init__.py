"""Runs steadyd and Prometheus on the test machine, on loopback, and steadyd never as root."""

from .build import ROOT, binary, build_standin
from .metrics import Metrics, Series
from .node import SCENARIOS, SNAPSHOTS, Daemon, Node
from .prometheus import Prometheus
from .server import Server, free_address, get, wait_until
from .users import public_directory

__all__ = [
    "ROOT",
    "SCENARIOS",
    "SNAPSHOTS",
    "Daemon",
    "Metrics",
    "Node",
    "Prometheus",
    "Series",
    "Server",
    "binary",
    "build_standin",
    "free_address",
    "get",
    "public_directory",
    "wait_until",
]
