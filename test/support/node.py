"""Scripts for Node.js, with the packages that scripts/test --all installs."""

import os
import subprocess

from .schema import ROOT

MODULES = ROOT / "build/node/node_modules"


def node(script, *args, **options):
    command = ["node", ROOT / "test/sdk/js" / script, *map(str, args)]
    return subprocess.Popen(command, env={**os.environ, "NODE_PATH": str(MODULES)}, **options)
