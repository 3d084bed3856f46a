"""Where these tests run: on the GPU if there is one, and else on simulated gfx942."""

import os
import subprocess

import tilesmith
import torch
from tilesmith._runtime._program import PROGRAM, environment

ON_GPU = torch.cuda.is_available()
DEVICE, SIMULATE = ("cuda", False) if ON_GPU else ("cpu", "gfx942")
ARCH = SIMULATE or "sm_90"
if ON_GPU and torch.version.hip:
    ARCH = torch.cuda.get_device_properties().gcnArchName.partition(":")[0]
FP8 = torch.float8_e4m3fnuz if ARCH == "gfx942" else torch.float8_e4m3fn
# On the CPU, Inductor spends most of its time in the C++ compiler.
BACKEND = os.environ.get("TILESMITH_TEST_BACKEND", "inductor" if ON_GPU else "aot_eager")


def open_set(config, folder, *options):
    (folder / "c.lua").write_text(config)
    command = [PROGRAM, "build", "c.lua", "--arch", ARCH, "-o", "set", *options]
    subprocess.run(command, cwd=folder, env=environment(), stdout=subprocess.DEVNULL, check=True)
    return tilesmith.KernelSet(folder / "set", simulate=SIMULATE)
