"""A method that a new release of the `opensandbox` package adds must not go untested unseen."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import opensandbox
import pytest

from sdk.clients import EXERCISED, class_name, is_service

# Services that talk only to the lifecycle server, or to the egress sidecar.
OTHER_SERVICES = {
    "DiagnosticsAdapter",
    "EgressAdapter",
    "NetworkPolicyAdapter",
    "SandboxManager",
    "SandboxPoolManager",
    "SandboxesAdapter",
}
# Methods that talk only to the lifecycle server, or to nothing.
OTHER_METHODS = {
    "Sandbox": """close create_snapshot destroy get_diagnostic_context get_diagnostic_events
        get_diagnostic_logs get_info kill patch_metadata pause renew""",
    "SandboxPool": """release_all_idle release_all_idle_parallel resize shutdown snapshot
        snapshot_idle_entries""",
}


def services(half):
    adapters = importlib.import_module(f"{half}.adapters")
    names = [f"{adapters.__name__}.{each.name}" for each in pkgutil.iter_modules(adapters.__path__)]
    return {
        cls
        for module in [opensandbox, *map(importlib.import_module, names)]
        for _, cls in inspect.getmembers(module, inspect.isclass)
        if is_service(cls) and cls.__name__.endswith("Sync") == half.endswith("sync")
    }


@pytest.mark.parametrize("half", ["opensandbox", "opensandbox.sync"])
def test_every_public_method_is_exercised_or_does_not_reach_the_daemon(half):
    for path in Path(__file__).parent.glob("test_python_*.py"):
        importlib.import_module(path.stem)
    found = services(half)
    assert {class_name(cls) for cls in found} >= OTHER_SERVICES
    public = {
        f"{class_name(cls)}.{name}"
        for cls in found
        for name, _ in inspect.getmembers(cls, inspect.isroutine)
        if not name.startswith("_") and class_name(cls) not in OTHER_SERVICES
    }
    others = {f"{cls}.{name}" for cls, names in OTHER_METHODS.items() for name in names.split()}
    assert public == EXERCISED | others
