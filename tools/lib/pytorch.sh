# shellcheck shell=bash
# A CPU PyTorch with transformers, in build/oracle. Expects setup.sh, and the repository's root as the
# working directory.

# Pinned, since transformers changes its classes' defaults and inner names between releases.
TORCH=2.10.0 TRANSFORMERS=5.27.1
PYTORCH_HOME=$PWD/build/oracle/$TORCH-$TRANSFORMERS

need_pytorch() {
  local home=$PYTORCH_HOME
  [[ ! -f $home/installed ]] || return 0
  say "Installing PyTorch $TORCH and transformers $TRANSFORMERS in build/oracle"
  rm -rf "$home"
  if command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$home" -c conda-forge python=3.13 pip "pytorch=$TORCH=cpu_generic*"
  else
    # PyPI's build brings gigabytes of CUDA libraries, but runs without a GPU.
    need_packages python3-venv
    python3 -m venv "$home"
    "$home/bin/pip" install -q "torch==$TORCH"
  fi
  PIP_ROOT_USER_ACTION=ignore "$home/bin/python" -m pip install -q --no-compile \
    "transformers==$TRANSFORMERS"
  touch "$home/installed"
}
