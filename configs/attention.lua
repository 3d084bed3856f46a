-- The stock attention instances. docs/operators/attention.md explains the keys.

local half = each { "bf16", "f16" }
local cdna = each { "gfx90a", "gfx942", "gfx950" }
local cdna_with_fp8 = each { "gfx942", "gfx950" }
local either = each { false, true }
local deepseek = { dim = 192, v_dim = 128 }

-- CDNA, prefill.

attention {
  arch = cdna, dtype = half, open = true,
  each {
    { dim = each { 32, 96 } },
    { dim = each { 64, 128, 256 }, paged = either },
    { deepseek, tile = { 256, 64 }, waves = { 8, 1 } },
    { deepseek, tile = { 128, 32 }, paged = true },
    { dim = each { 64, 128 }, each { { tile = { 64, 64 } }, { pipeline = "pingpong" } } },
    { dim = 128, scores = each { "softcap", "alibi" } },
    { dim = 256, scores = "softcap" },
    { dim = each { 64, 128 }, tile = { 64, 64 }, scores = "bias" },
    { dim = each { 128, 256 }, tile = { 64, 32 }, scores = "any", paged = true },
  },
}

-- Most steps of these rescale nothing, so the softmax fits beside the other wave's products.

local pingpong = { pipeline = "pingpong", rescale = "lazy" }

attention {
  arch = cdna, dtype = half, open = true,
  each {
    { dim = each { 64, 128 }, paged = either, rescale = "lazy" },
    { pingpong, each { { dim = 128 }, { dim = 256, tile = { 128, 32 } } }, paged = either },
    { pingpong, dim = 128, scores = "softcap", paged = true },
    { pingpong, deepseek, tile = { 256, 32 } },
  },
}

attention { arch = each { "gfx90a", "gfx942" }, dtype = half, pingpong, dim = 64, open = true }

attention {
  arch = "gfx950", dtype = half, pingpong, stages = 3, open = true,
  each { { dim = 128 }, { deepseek, tile = { 256, 64 } } },
}

-- CDNA, decode: the waves split the keys. Small tiles let several blocks share a CU's 64 KiB.

local decode = { paged = true, stages = 2 }
local narrow = { tile = { 16, 32 }, waves = { 1, 2 } }
-- A wave on its own repeats no other's softmax, and four of them keep 64 KiB on the way.
local alone = { waves = { 1, 1 }, rescale = "lazy", tile = { 16, 32 }, dim = each { 64, 128 } }

attention {
  arch = cdna, dtype = half, decode, open = true,
  each {
    { dim = each { 64, 128 }, tile = each { { 16, 64 }, { 32, 64 } } },
    { dim = each { 128, 256 }, narrow, scores = each { "plain", "any" } },
    { deepseek, narrow },
    alone,
  },
}

attention {
  arch = cdna_with_fp8, dtype = half, kv = "fp8", open = true,
  each {
    { decode, dim = each { 64, 128 }, tile = { 16, 64 } },
    { decode, dim = 256, narrow, scores = each { "plain", "any" } },
    { decode, alone },
    { paged = true, dim = each { 128, 256 } },
    { paged = true, dim = 128, pingpong },
    { paged = true, dim = 256, scores = "any" },
  },
}

-- CDNA, the other ways to run the common sizes, to be timed on one's own GPU.

local one_option = { each { { stages = 2 }, { q = "lds" }, { lds = "pad" }, { rescale = "lazy" } } }

attention {
  arch = cdna, dim = 128,
  each {
    one_option,
    { k_slice = 64 },
    { sequencer = each { "front", "none" } },
    { tile = { 256, 64 }, waves = { 8, 1 } },
  },
}

attention {
  arch = "gfx950", dtype = half, dim = 128, open = true,
  stages = 3, each { { tile = { 256, 64 }, waves = { 8, 1 } }, { tile = { 16, 64 } } },
}

attention {
  arch = "gfx942", dtype = half, dim = each { 64, 128 },
  each {
    {
      each {
        { tile = each { { 128, 64 }, { 128, 32 }, { 64, 64 }, { 64, 128 } } },
        { tile = { 256, 64 }, waves = { 8, 1 } },
      },
      sequencer = each { "spread", "front", "none" },
    },
    {
      tile = each { { 128, 64 }, { 64, 64 } },
      each { one_option, { k_slice = 32 }, { loads = "direct" } },
    },
    { tile = { 128, 32 }, atom = { 16, 16, 16 } },
    { pipeline = "pingpong", each { { loads = "direct" }, { tile = { 128, 64 } } } },
    { tile = each { { 16, 64 }, { 32, 64 } }, stages = each { 1, 2 } },
  },
}

-- Hopper. TMA brings a contiguous cache and most paged ones, and the loading warpgroup gathers the others.

local hopper = { arch = "sm_90", dtype = half, rescale = "lazy" }

attention {
  hopper, pipeline = "producer", open = true,
  each {
    { dim = each { 32, 64 }, tile = { 192, 128 } },
    { dim = 64, tile = { 192, 96 }, paged = true },
    {
      turns = true,
      each {
        { dim = each { 64, 96 } },
        { each { { dim = 64, tile = { 192, 128 } }, { dim = 128, tile = { 192, each { 64, 80 } } } } },
        {
          each { { dim = 64, tile = { 192, 128 } }, { dim = 128, tile = { 192, 80 } }, { dim = 256 } },
          kv = "fp8", widen = "first",
        },
        { each { { dim = 128 }, { deepseek, tile = { 128, 96 } }, { dim = 256 } }, paged = either },
        { dim = each { 128, 256 }, scores = "softcap", paged = true },
        { each { { dim = 128 }, { dim = 256, tile = { 128, 32 } } }, scores = "any", paged = true },
        { each { { dim = each { 64, 128 } }, { dim = 256, tile = { 128, 48 } } }, kv = "fp8" },
        { each { { dim = 128, tile = { 128, 64 } }, { dim = 256, tile = { 128, 32 } } }, kv = "fp8", scores = "any" },
        { dim = 128, scores = "alibi" },
        { dim = each { 64, 128 }, tile = { 128, 64 }, scores = "bias" },
      },
    },
    { dim = each { 64, 128, 256 }, tile = { 64, 64 }, stages = 3, paged = either },
    { dim = 128, tile = { 64, 64 } },
  },
}

-- Few rows, which wgmma would pad to 64.

attention { arch = "sm_90", dtype = half, dim = 128, tile = { 16, each { 32, 64 } }, stages = 3, open = true }

attention {
  arch = "sm_90", dtype = half, kv = each { "dtype", "fp8" }, stages = 2, open = true,
  each {
    { dim = each { 64, 128 }, tile = { 16, 64 } },
    { dim = each { 128, 256 }, tile = { 16, 32 }, scores = "any" },
    { dim = 256, tile = { 16, 32 } },
  },
}

-- Rows that are not a multiple of 16 bytes, as with heads of 100.

attention { arch = "sm_90", aligned = false, tile = { 64, 32 }, open = true }
