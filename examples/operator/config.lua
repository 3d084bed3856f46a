-- luacheck: read globals softcap
softcap { dtype = each { "bf16", "f32" } }
