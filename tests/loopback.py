"""Runs a command where there is no network but loopback, and where nothing outlives it."""

import socket

PREFIX = (
    *("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && "$@"', "sh"),
)


def is_isolated() -> bool:
    with open("/proc/net/route") as routes:
        has_routes = len(routes.readlines()) > 1
    return not has_routes and [name for _, name in socket.if_nameindex()] == ["lo"]
