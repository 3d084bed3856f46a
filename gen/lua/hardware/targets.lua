-- The architectures, as data.

local atoms = require "hardware.atoms"

---@class Banks
---@field bytes integer that all banks together serve at once
---@field groups integer[][] the lanes that are served together

---@class Fit
---@field throttling number cycles that the clock loses for each one of a busy pipe
---@field products ProductFit

---@class ProductFit
---@field throttling number
---@field expansion table<string, number> vector instructions for each narrow weight
---@field latency integer cycles of a load
---@field fetch number cycles for each instruction of a kernel's code

---@class Target
---@field arch string
---@field driver string
---@field object string
---@field header string
---@field weights_header string how it expands narrow weights
---@field float8_header? string how it packs 8-bit floats, where its header leaves that to types.h
---@field converts_e2m1? boolean whether an instruction does that for mxfp4, whose nibbles must then follow K
---@field row table<string, string|integer> the registry's row
---@field fp8? string the type that `fp8` means
---@field wave integer lanes
---@field cards? { name: string, xcd_units: integer, xcds: integer }[] those with several XCDs, the largest first
---@field lds integer bytes for one block
---@field cu_lds integer bytes for all blocks of one CU; `lds` by default
---@field lds_granule integer bytes in which LDS is allotted to blocks
---@field lds_ports integer accesses that one CU's LDS serves at once
---@field dynamic_lds boolean whether the launch asks for the LDS
---@field simd_registers integer a lane of one SIMD has, for all its waves
---@field wave_registers integer a lane of one wave may have, accumulators included
---@field operand_registers integer of those, how many can hold anything
---@field bounds_count string what TS_KERNEL's second argument counts: "waves" a SIMD or "blocks"
---@field atoms Atom[]
---@field pipelines string[] the default first
---@field direct_bytes integer[] sizes of a direct-to-LDS load, widest first
---@field one_load_counter boolean whether a wait for direct loads counts the other loads too
---@field has_xcds? boolean whether consecutive blocks are dealt out among chiplets
---@field crowded_stride? integer bytes; rows a multiple of it apart share few of memory's channels
---@field flushes_subnormals? boolean whether the matrix unit takes those of f16 for zero
---@field fit? Fit where selection's estimates are fitted to predicted times
---@field load_rate integer bytes a cycle that one CU can take from L2
---@field block_rate integer bytes a cycle that one block's own loads can take from memory
---@field usual_row_bytes? integer the least of K in a default tile, where two fragments are less
---@field usual_sums? integer of a lane, beyond which a tile has eight waves by default
---@field usual_buffers? integer in LDS, where they fit; with one, a whole K tile is held in registers
---@field read_ahead_registers? integer for loads and two parts' fragments; beyond it they reload in place
---@field epilogue_registers? integer that compilers need there beside the sums, if more than is usual
---@field expands_ahead? boolean whether its assembler expands a K tile's 8-bit weights all at once
---@field nontemporal? boolean whether a load can say that nothing will read its bytes again
---@field register_margin? integer beyond the estimate of a loop with packed weights or 8 bits, if not as usual
---@field attention_waves? integer of a default attention tile, if not four
---@field attention_overhead? integer registers for addresses and temporaries there, if not as usual
---@field packed_f32_waits? boolean whether packed f32 instructions cannot overlap matrix instructions
---@field swaps_halves? boolean whether one instruction trades words between the halves of a wave
---@field score_instructions? number what a score of attention costs the vector unit; fitted, as `fit` is
---@field hides_swizzles? boolean whether attention's swizzled offsets pass through ts_hide_bits
---@field read_banks Banks for 16-byte reads
---@field write_banks integer bytes served at once; writes go in groups of consecutive lanes
---@field transposing_read? {bytes: integer, banks: Banks} of 16-bit elements in LDS; the bytes are a lane's

--- Lane groups from runs of four lanes, repeated for the upper half of the wave.
---@param quads integer[][]
---@param wave integer
---@return integer[][]
local function lane_groups(quads, wave)
  local groups = {}
  for half = 0, wave - 1, 32 do
    for _, starts in ipairs(quads) do
      local group = {}
      for _, start in ipairs(starts) do
        for lane = start, start + 3 do
          group[#group + 1] = half + lane
        end
      end
      groups[#groups + 1] = group
    end
  end
  return groups
end

local cdna = {
  driver = "hip",
  object = "hsaco",
  header = "cdna.h",
  weights_header = "amd_weights.h",
  float8_header = "amd_float8.h",
  wave = 64,
  lds = 64 * 1024,
  lds_granule = 512,
  lds_ports = 1,
  dynamic_lds = false,
  simd_registers = 512,
  wave_registers = 512,
  operand_registers = 256,
  bounds_count = "waves",
  pipelines = { "lockstep", "pingpong" },
  direct_bytes = { 4 },
  one_load_counter = true,
  nontemporal = true,
  load_rate = 48,
  block_rate = 48,
  read_banks = { bytes = 128, groups = lane_groups({ { 0, 20 }, { 4, 16 }, { 8, 28 }, { 12, 24 } }, 64) },
  write_banks = 128,
}

-- A block runs on a workgroup processor: two of the data sheet's compute units, with four SIMDs.
-- HIP counts those, and so "CU" means one of them.
local rdna = {
  driver = "hip",
  object = "hsaco",
  header = "rdna.h",
  weights_header = "amd_weights.h",
  float8_header = "amd_float8.h",
  wave = 32,
  lds = 64 * 1024,
  cu_lds = 128 * 1024,
  lds_granule = 1024,
  lds_ports = 2,
  dynamic_lds = false,
  simd_registers = 1536,
  wave_registers = 256,
  operand_registers = 256,
  bounds_count = "waves",
  pipelines = { "lockstep" },
  direct_bytes = {},
  one_load_counter = true,
  nontemporal = true,
  load_rate = 48,
  block_rate = 32,
  usual_row_bytes = 64,
  usual_sums = 64,
  usual_buffers = 2,
  read_ahead_registers = 128,
  epilogue_registers = 96,
  attention_waves = 8,
  attention_overhead = 8,
  hides_swizzles = true,
  write_banks = 128,
}

local rdna3 = setmetatable({
  atoms = atoms.rdna3,
  read_banks = { bytes = 128, groups = lane_groups({ { 0, 20 }, { 4, 16 }, { 8, 28 }, { 12, 24 } }, 32) },
}, { __index = rdna })

local rdna4 = setmetatable({
  atoms = atoms.rdna4,
  fp8 = "e4m3",
  read_banks = { bytes = 128, groups = lane_groups({ { 0, 4 }, { 8, 12 }, { 16, 20 }, { 24, 28 } }, 32) },
}, { __index = rdna })

local hopper = {
  driver = "cuda",
  object = "cubin",
  header = "hopper.h",
  weights_header = "hopper_weights.h",
  wave = 32,
  lds = 227 * 1024,
  lds_granule = 128,
  lds_ports = 1,
  dynamic_lds = true,
  simd_registers = 512,
  wave_registers = 255,
  operand_registers = 255,
  bounds_count = "blocks",
  pipelines = { "lockstep", "producer" },
  direct_bytes = { 16, 4 },
  one_load_counter = false,
  load_rate = 72,
  block_rate = 18,
  register_margin = 80,
  expands_ahead = true,
  read_banks = { bytes = 128, groups = lane_groups({ { 0, 4 }, { 8, 12 }, { 16, 20 }, { 24, 28 } }, 32) },
  write_banks = 128,
}
hopper.transposing_read = { bytes = 16, banks = hopper.read_banks }

--- The default comes first.
---@param row Target
---@param input string
---@return Atom[]
local function atoms_for(row, input)
  local found = {}
  for _, atom in ipairs(row.atoms) do
    found[#found + 1] = atom.input == input and atom or nil
  end
  return found
end

--- How many blocks one CU's LDS holds.
---@param row Target
---@param bytes integer of a block
---@return integer
local function blocks_in_lds(row, bytes)
  return row.cu_lds // (-(-bytes // row.lds_granule) * row.lds_granule)
end

---@param family table
---@param own table
---@return Target
local function target(family, own)
  setmetatable(own, { __index = family })
  own.row.arch, own.row.driver, own.row.fp8 = own.arch, own.driver, own.fp8 or "none"
  own.row.lacks_f32 = #atoms_for(own, "f32") == 0 and 1 or 0
  own.row.has_mx = #atoms_for(own, "mxfp4") > 0 and 1 or 0
  own.row.crowded_stride = own.crowded_stride or 0
  for _, key in ipairs { "fabric_gbps", "latency_ns", "launch_ns", "hit_gbps", "miss_gbps", "write_gbps" } do
    own.row[key] = own.row[key] or 0
  end
  own.cu_lds = own.cu_lds or own.lds
  return own
end

-- AMD's rates are nominal: one die of an MI250X, an MI300X and an MI355X; a Radeon RX 7900 XTX,
-- 7800 XT, 7600, 8060S, 9060 XT and 9070 XT. sm_90's are fitted to an H100's times under load.
local list = {
  target(cdna, {
    arch = "gfx90a",
    atoms = atoms.cdna2,
    flushes_subnormals = true,
    row = { compute_units = 110, megahertz = 1700, memory_gbps = 1600, cache_gbps = 3400 },
  }),
  target(cdna, {
    arch = "gfx942",
    cards = {
      { name = "MI300X and MI325X", xcd_units = 38, xcds = 8 },
      { name = "MI300A", xcd_units = 38, xcds = 6 },
      { name = "MI308X", xcd_units = 20, xcds = 4 },
    },
    atoms = atoms.cdna3,
    score_instructions = 8,
    packed_f32_waits = true,
    fp8 = "e4m3fnuz",
    has_xcds = true,
    load_rate = 29,
    fit = {
      throttling = 0.38,
      products = {
        throttling = 0.31, latency = 670, fetch = 1,
        expansion = { int4 = 3.2, mxfp4 = 2.4, nvfp4 = 3.3, fp8 = 4.5, i8 = 1.5, mxfp8 = 5 },
      },
    },
    row = {
      compute_units = 304, megahertz = 2100, memory_gbps = 4700, cache_gbps = 22000,
      fabric_gbps = 10400, latency_ns = 500, launch_ns = 2400,
      hit_gbps = 69, miss_gbps = 53, write_gbps = 4750,
    },
  }),
  target(cdna, {
    arch = "gfx950",
    cards = { { name = "MI350X and MI355X", xcd_units = 32, xcds = 8 } },
    atoms = atoms.cdna4,
    score_instructions = 3.3,
    packed_f32_waits = true,
    converts_e2m1 = true,
    swaps_halves = true,
    fp8 = "e4m3",
    has_xcds = true,
    lds = 160 * 1024,
    lds_granule = 1280,
    direct_bytes = { 16, 4 },
    read_banks = { bytes = 256, groups = lane_groups({ { 0, 12, 20, 24 }, { 4, 8, 16, 28 } }, 64) },
    transposing_read = {
      bytes = 8,
      banks = { bytes = 256, groups = lane_groups({ { 0, 4, 8, 12, 16, 20, 24, 28 } }, 64) },
    },
    load_rate = 29,
    fit = {
      throttling = 0.17,
      products = {
        throttling = 0.12, latency = 1030, fetch = 5,
        expansion = { int4 = 2.1, mxfp4 = 0.55, nvfp4 = 3, fp8 = 0.5, i8 = 1.5, mxfp8 = 0.6 },
      },
    },
    row = {
      compute_units = 256, megahertz = 2400, memory_gbps = 6000, cache_gbps = 12200,
      fabric_gbps = 8700, latency_ns = 350, launch_ns = 1400,
      hit_gbps = 64, miss_gbps = 59, write_gbps = 7150,
    },
  }),
  target(rdna3, {
    arch = "gfx1100",
    row = { compute_units = 48, megahertz = 2500, memory_gbps = 960, cache_gbps = 5700 },
  }),
  target(rdna3, {
    arch = "gfx1101",
    row = { compute_units = 30, megahertz = 2430, memory_gbps = 624, cache_gbps = 3400 },
  }),
  target(rdna3, {
    arch = "gfx1102",
    simd_registers = 1024,
    row = { compute_units = 16, megahertz = 2650, memory_gbps = 288, cache_gbps = 2000 },
  }),
  target(rdna3, {
    arch = "gfx1151",
    row = { compute_units = 20, megahertz = 2900, memory_gbps = 256, cache_gbps = 2700 },
  }),
  target(rdna4, {
    arch = "gfx1200",
    row = { compute_units = 16, megahertz = 3130, memory_gbps = 320, cache_gbps = 2400 },
  }),
  target(rdna4, {
    arch = "gfx1201",
    row = { compute_units = 32, megahertz = 2970, memory_gbps = 640, cache_gbps = 4500 },
  }),
  target(hopper, {
    arch = "sm_90",
    atoms = atoms.hopper,
    fp8 = "e4m3",
    crowded_stride = 5 << 16, -- measured on an H100, which has five stacks of memory
    row = { compute_units = 132, megahertz = 1600, memory_gbps = 3100, cache_gbps = 14000 },
  }),
}

---@type table<string, Target>
local named = {}
for _, row in ipairs(list) do
  named[row.arch] = row
end

local architectures = {}
for i, it in ipairs(list) do architectures[i] = it.arch end

return {
  list = list, named = named, architectures = architectures, atoms_for = atoms_for, blocks_in_lds = blocks_in_lds,
}
