-- How an instance's B is stored, and what it takes to multiply it.

local lists = require "lists"
local rejection = require "rejection"
local types = require "hardware.types"

local unless = rejection.unless

---@class Weights
---@field format string
---@field bits integer
---@field expanded boolean whether they become A's 16-bit type in registers
---@field mx boolean whether the matrix instruction takes them and A with their scales
---@field density integer weights in the space of one of A's values
---@field chunk_k integer elements of K in 16 bytes of them
---@field zeros boolean
---@field scale_bytes? integer of a group's entry, where scales are packed too
---@field any_scale_order? boolean whether the call says how those lie
---@field mx_nibbles boolean whether it takes nibbles in the order of K
---@field permutes boolean whether a launch before it can put A's K in the weights' order
---@field device? string its struct in templates/device/weights.h
---@field stages? integer register sets of packed weights
---@field usual_stages? integer
---@field ragged? boolean whether K may end inside a chunk
---@field streamed? boolean whether TMA loads packed weights, and tells L2 if they are read only once
---@field least_group? integer where TMA loads the groups' scales
---@field usual_group? boolean
---@field group_bytes? integer of those scales, for one stage and side

local ZERO_POINT_BYTES = 2

---@param plan GemmPlan
return function(plan)
  local weights, dtype, wanted = plan.weights, plan.dtype, plan.choices.weights or "dtype"
  weights.mx = dtype.elements ~= nil
  weights.format = plan.op == "gemm" and "plain" or weights.mx and wanted == "dtype" and dtype.name or wanted
  unless(plan.op == "gemm" or dtype.bytes < 4, "only gemm takes f32")
  unless(plan.op ~= "gemm" or not weights.mx, "%s needs packed weights: use flatmm", dtype.name)
  local format = types.weights[weights.format]
  unless(not format or lists.contains(dtype.weights, format.name), "%s weights go with bf16 or f16", weights.format)
  weights.zeros = plan.choices.zeros == true
  unless(not weights.zeros or weights.format == "int4", "only int4 has zeros")
  weights.bits, weights.expanded = (format or dtype).bits, format ~= nil and not weights.mx
  weights.density = dtype.bits // weights.bits
  weights.chunk_k = 16 // dtype.bytes * weights.density
  weights.permutes = weights.expanded and (weights.format == "int4" or weights.format == "mxfp4")
  weights.mx_nibbles = weights.format == "mxfp4" and plan.target.converts_e2m1 == true
  if not format then return end
  weights.scale_bytes = format.scale_bytes and format.scale_bytes + (weights.zeros and ZERO_POINT_BYTES or 0)
  weights.any_scale_order = format.has_mx_order
  local name = weights.zeros and "int4_zeros" or weights.mx_nibbles and "plain_mxfp4" or format.name
  weights.device = ("ts_%s_weights"):format(name)
end
