"""Has the recipe publish a model to CIPD on loopback, and the real `cipd` install it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from mlinline.aot import platforms

ROOT = Path(__file__).resolve().parents[3]
sys.path.append(str(ROOT / "tools"))

from rehearsal import bot, services  # noqa: E402

_PREFIX = "mlinline/model/inlining"
_PROD = {"build": {"id": "1", "builder": {"project": "p", "bucket": "prod", "builder": "b"}}}


def installed(properties: Mapping[str, object], out: Path) -> Path:
    """This machine's package, from a prod build with these properties."""
    if (site := out / "published").is_dir():
        return site
    script = ROOT / "tools/install_luci_clients.sh"
    clients = Path(subprocess.check_output([script], text=True).strip())
    pairs = {"$recipe_engine/buildbucket": _PROD, **properties}.items()
    argv = [sys.executable, str(ROOT / "recipes.py"), "run", f"--workdir={out / 'recipe'}"]
    argv += ["clang_ml_training", *(f"{key}={json.dumps(value)}" for key, value in pairs)]
    with (
        tempfile.TemporaryDirectory() as scratch,
        services.running(clients, Path(scratch), {"mlinline": services.ANONYMOUS}) as served,
    ):
        bot.equip(served, out / "recipe/cache")
        path = os.pathsep.join([str(served.bin), *os.get_exec_path()])
        env = os.environ | {"PATH": path, "MLINLINE_ENGINE": "lite"}
        subprocess.run(argv, env=env, stdout=sys.stderr, check=True)
        served.install(f"{_PREFIX}/{platforms.host_name()}", "latest", draft := out / "draft")
    return draft.rename(site)
