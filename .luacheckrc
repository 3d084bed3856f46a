std = "lua54"
max_line_length = 120

local config = {
  read_globals = {
    "activation", "attention", "config_format", "each", "elementwise", "epilogue", "flatmm", "gemm", "include", "moe",
    "norm", "quantise", "rope", "route",
  },
}
files["configs"] = config
files["configs/models"] = { read_globals = { "family" } }
files["examples"] = config
files["tests"] = config
