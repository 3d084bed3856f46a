"""Builds the program and the simulator, and puts their installed tree into the wheel."""

import platform
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface):  # type: ignore[misc]
    def _run(self, *command: str | Path) -> None:
        subprocess.run(command, cwd=self.root, check=True)

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if subprocess.run(["tools/build", "shipped"], cwd=self.root).returncode:
            listing = ["bash", "-c", 'source tools/lib/setup.sh; echo -n "${BUILD_PACKAGES[*]}"']
            packages = subprocess.check_output(listing, cwd=self.root, text=True)
            raise SystemExit(f"Tilesmith did not build. On Debian its sources need: {packages}")
        if version == "editable":  # the module then finds the checkout's build
            return
        self._tree = tree = Path(tempfile.mkdtemp())
        self._run("env", "DESTDIR=", "tools/install", "--from", "build", "--prefix", tree)
        self._run("strip", "--strip-debug", tree / "bin/tilesmith", *tree.glob("lib/*.so"))
        build_data["force_include"][str(tree)] = "tilesmith/prefix"
        # Both link only to the C library, and to nothing of Python's.
        glibc = platform.libc_ver()[1].replace(".", "_")
        build_data["tag"] = f"py3-none-manylinux_{glibc}_{platform.machine()}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            shutil.rmtree(self._tree)
