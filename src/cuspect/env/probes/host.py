"""The operating system, and the container or WSL around it."""

import os
import platform
import re
from contextlib import suppress

from cuspect.env.report import Host
from cuspect.env.system import System

_CONTAINER_VARIABLES = {
    "KUBERNETES_SERVICE_HOST": "kubernetes",
    "APPTAINER_CONTAINER": "apptainer",
    "SINGULARITY_CONTAINER": "singularity",
    "ENROOT_PID": "enroot",
}
_CONTAINER_FILES = {"/.dockerenv": "docker", "/run/.containerenv": "podman", "/.singularity.d": "apptainer"}


def probe_host(system: System) -> Host:
    name = re.search(r'^PRETTY_NAME="?([^"\n]*)', system.read("/etc/os-release"), re.MULTILINE)
    libc = ""
    with suppress(AttributeError, OSError, ValueError):
        libc = os.confstr("CS_GNU_LIBC_VERSION") or ""
    return Host(
        os=name[1] if name else platform.system(),
        kernel=f"{platform.system()} {platform.release()}",
        machine=platform.machine(),
        libc=libc,
        container=_container(system),
        wsl="WSL_DISTRO_NAME" in system.variables
        or "microsoft" in system.read("/proc/version").lower()
        or system.exists("/usr/lib/wsl/lib"),
    )


def _container(system: System) -> str | None:
    signs = [
        *(kind for variable, kind in _CONTAINER_VARIABLES.items() if variable in system.variables),
        *(kind for path, kind in _CONTAINER_FILES.items() if system.exists(path)),
        *re.findall("kubepods|docker|containerd|lxc", system.read("/proc/1/cgroup")),
        *system.read("/run/systemd/container").split(),
    ]
    return signs[0] if signs else None
