"""A set on the simulator, behind the stand-in for PyTorch."""

import ctypes
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "runtime" / "python"))

import fake_torch
import tilesmith
from tilesmith._runtime._simulator import Options

ROOT = Path(__file__).resolve().parents[2]


class OnSimulator(unittest.TestCase):
    @classmethod
    def scratch(cls):
        return Path(cls.enterClassContext(tempfile.TemporaryDirectory()))

    @classmethod
    def open(cls, folder):
        cls.enterClassContext(mock.patch.dict(sys.modules, torch=fake_torch))
        simulator = ctypes.CDLL(str(fake_torch.SIMULATOR))
        simulator.ts_sim_configure(ctypes.byref(Options(arch=b"gfx942")))
        kernels = tilesmith.KernelSet(folder, library=str(fake_torch.SIMULATOR))
        cls.folder, cls.kernels = folder, cls.enterClassContext(kernels)

    @classmethod
    def build(cls, config):
        cls.open(build_set(config, cls.scratch(), "--arch", "gfx942"))

    def refused(self, message):
        return self.assertRaisesRegex(tilesmith.TilesmithError, message)


def build_set(config, folder, *options):
    (folder / "c.lua").write_text(config)
    command = [ROOT / "build/tilesmith", "build", "c.lua", "-o", "set", *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=folder)
    return folder / "set"


def simulate(folder, arch):
    """For NumPy's arrays, or PyTorch's on the CPU."""
    return tilesmith.KernelSet(folder, simulate=arch, library=str(fake_torch.SIMULATOR))
