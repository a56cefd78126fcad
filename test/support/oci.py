"""The config.json of a container that looks like one of Docker's."""

import errno
import socket

from .rootfs import PATH

DOCKER_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"),
    *("NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
INERT = ("nosuid", "noexec", "nodev")


def mount(kind, destination, *options, source=None):
    return {"type": kind, "source": source or kind, "destination": destination, "options": options}


def bind(source, destination, *options):
    return mount("bind", destination, "rbind", *options, source=str(source))


def tmpfs(destination, *options):
    return mount("tmpfs", destination, *options)


def refusal(call, number):
    return {"names": [call], "action": "SCMP_ACT_ERRNO", "errnoRet": number}


SYSTEM_MOUNTS = (
    mount("proc", "/proc", *INERT),
    tmpfs("/dev", "nosuid", "mode=755", "size=65536k"),
    mount("devpts", "/dev/pts", "nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"),
    tmpfs("/dev/shm", *INERT, "mode=1777", "size=65536k"),
    mount("sysfs", "/sys", *INERT, "ro"),
)
CGROUP_MOUNTS = {
    "ro": [mount("cgroup", "/sys/fs/cgroup", *INERT, "ro")],
    "rw": [mount("cgroup", "/sys/fs/cgroup", *INERT)],
    "tmpfs": [tmpfs("/sys/fs/cgroup", *INERT, "mode=755")],
    None: [],
}


def configuration(
    name,
    args,
    *,
    env=None,
    user=0,
    capabilities=DOCKER_CAPABILITIES,
    read_only=False,
    mounts=(),
    cgroups="ro",
    memory=None,
    cpus=None,
    pids=None,
    refuse=None,
    ipv6=True,
):
    """`user` is a uid or (uid, gid), and `refuse` maps names of syscalls to an errno."""
    uid, gid = user if isinstance(user, tuple) else (user, user)
    bounding = [f"CAP_{capability}" for capability in capabilities]
    held = bounding if uid == 0 else []
    resources = {"devices": [{"allow": False, "access": "rwm"}]}
    if memory:
        # "swap" limits the sum of both.
        resources["memory"] = {"limit": memory, "swap": memory}
    if cpus:
        resources["cpu"] = {"quota": int(cpus * 100_000), "period": 100_000}
    if pids:
        resources["pids"] = {"limit": pids}
    linux = {
        "namespaces": [{"type": kind} for kind in ("pid", "mount", "network", "ipc", "uts")],
        # Relative, so beneath our own; and of one part, since the runtime removes only the last.
        "cgroupsPath": name,
        "resources": resources,
        "maskedPaths": ["/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware"],
        "readonlyPaths": ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"],
    }
    rules = [refusal(call, number) for call, number in (refuse or {}).items()]
    if not ipv6:
        # As on a kernel without it: no addresses, and no sockets.
        linux["sysctl"] = {"net.ipv6.conf.all.disable_ipv6": "1"}
        family = {"index": 0, "value": socket.AF_INET6, "op": "SCMP_CMP_EQ"}
        rules.append({**refusal("socket", errno.EAFNOSUPPORT), "args": [family]})
    if rules:
        linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules}
    return {
        "ociVersion": "1.0.2",
        "hostname": "sandbox",
        "root": {"path": "rootfs", "readonly": read_only},
        "process": {
            "args": args,
            "cwd": "/",
            "env": [f"{key}={value}" for key, value in {"PATH": PATH, **(env or {})}.items()],
            "user": {"uid": uid, "gid": gid},
            "capabilities": {"bounding": bounding, "effective": held, "permitted": held},
        },
        "mounts": [*SYSTEM_MOUNTS, *CGROUP_MOUNTS[cgroups], *mounts],
        "linux": linux,
    }
