"""Running a function in new Linux namespaces, where the only network is a private loopback."""

import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import traceback
from pathlib import Path

import pytest

from tests.faults import start_process, wait_for_exit_code

PROJECT = Path(__file__).parents[2]

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
TIMEOUT_SECONDS = 900


def run_isolated(function, *arguments):
    """Call `function(*arguments)`. It is process 1 of its namespace, so no child outlives it."""
    probe = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "true"]
    if not shutil.which("unshare") or subprocess.run(probe).returncode:
        pytest.skip("this machine does not allow user namespaces")
    with tempfile.NamedTemporaryFile("r") as log:
        assert (
            wait_for_exit_code(start_process(enter_namespaces, (function, arguments), log.name))
            == 0
        ), log.read()


def enter_namespaces(call, log_path):
    function, arguments = call
    id_maps = {
        "setgroups": "deny",
        "uid_map": f"0 {os.getuid()} 1",
        "gid_map": f"0 {os.getgid()} 1",
    }
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNET | os.CLONE_NEWPID | os.CLONE_NEWNS)
    for name, text in id_maps.items():
        Path("/proc/self", name).write_text(text)
    if pid := os.fork():
        signal.signal(signal.SIGALRM, lambda *_: os.kill(pid, signal.SIGKILL))
        signal.alarm(TIMEOUT_SECONDS)
        os._exit(os.waitpid(pid, 0)[1] != 0)
    try:
        subprocess.run(["mount", "-t", "proc", "proc", "/proc"], check=True)
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        function(*arguments)
    except BaseException:
        Path(log_path).write_text(traceback.format_exc())
        os._exit(1)
    os._exit(0)  # an orderly shutdown of Ray's nodes would take minutes


def count_network_attempts():
    """Return the kernel's count of connections, datagrams, and sends without a route."""
    lines = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()]
    counts = {
        header[0] + name: value
        for header, values in zip(lines[::2], lines[1::2], strict=True)
        for name, value in zip(header, values, strict=True)
    }
    if (ipv6_file := Path("/proc/net/snmp6")).exists():
        counts |= dict(line.split() for line in ipv6_file.read_text().splitlines())
    names = ["Tcp:ActiveOpens", "Udp:OutDatagrams", "Ip:OutNoRoutes"]
    return sum(int(counts.get(name, 0)) for name in [*names, "Udp6OutDatagrams", "Ip6OutNoRoutes"])
