"""Prometheus's remote write protocol, which loads samples far faster than any text format."""

import struct
import urllib.request
from collections.abc import Iterable, Mapping
from functools import cache

# Samples are encoded apart from labels, so that series with the same values can share them.
Encoded = tuple[Mapping[str, str], bytes]

REQUEST_BYTES = 4 << 20


@cache
def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, body: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(body)) + body


@cache
def _label(name: str, value: str) -> bytes:
    return _field(1, _field(1, name.encode()) + _field(2, value.encode()))


def encode(samples: Iterable[tuple[int, float]]) -> bytes:
    """From pairs of Unix time and value."""
    return b"".join(
        _field(2, struct.pack("<BdB", 0x09, value, 0x10) + _varint(time * 1000))
        for time, value in samples
    )


def write(address: str, series: Iterable[Encoded]) -> None:
    body = bytearray()
    for labels, samples in series:
        body += _field(1, b"".join(_label(*pair) for pair in sorted(labels.items())) + samples)
        if len(body) > REQUEST_BYTES:
            _post(address, bytes(body))
            body.clear()
    if body:
        _post(address, bytes(body))


def _post(address: str, body: bytes) -> None:
    # Snappy is required, and one literal block is valid Snappy.
    snappy = _varint(len(body)) + struct.pack("<BI", 63 << 2, len(body) - 1) + body
    headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
    request = urllib.request.Request(f"http://{address}/api/v1/write", snappy, headers)
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=300).close()
