"""Builds the program, the simulator and the module's part in C, and puts them into the wheel."""

import os
import platform
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface):  # type: ignore[misc]
    def _run(self, *command: str | Path) -> None:
        subprocess.run(command, cwd=self.root, check=True)

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        headers = {"PYTHON_CFLAGS": shlex.join(["-I", sysconfig.get_path("include")])}
        build = ["tools/build", "shipped", "python"]
        if subprocess.run(build, cwd=self.root, env=os.environ | headers).returncode:
            listing = ["bash", "-c", 'source tools/lib/setup.sh; echo -n "${BUILD_PACKAGES[*]}"']
            packages = subprocess.check_output(listing, cwd=self.root, text=True)
            raise SystemExit(f"Tilesmith did not build. On Debian its sources need: {packages}")
        if version == "editable":  # the module then finds the checkout's build
            return
        self._tree = tree = Path(tempfile.mkdtemp())
        self._run("env", "DESTDIR=", "tools/install", "--from", "build", "--prefix", tree)
        self._run("strip", "--strip-debug", tree / "bin/tilesmith", *tree.glob("lib/*.so"))
        build_data["force_include"][str(tree)] = "tilesmith/prefix"
        build_data["artifacts"].append("_eager.abi3.so")  # which Git ignores
        glibc = platform.libc_ver()[1].replace(".", "_")
        build_data["tag"] = f"cp311-abi3-manylinux_{glibc}_{platform.machine()}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            shutil.rmtree(self._tree)
