-- The words that an operator's description, gen/ops/NAME/op.lua, is written in. Most take names and
-- then, optionally, a table: `size "m n k"`, or `size "batch" { default = 1, doc = "..." }`.
local words = {}

---Members of a struct that share a declaration, or keys of a problem line that share a meaning.
---@class Group
---@field kind string
---@field names string[]
---@field ctype? string
---@field doc? string
---@field [any] any its options

---@class Enum
---@field name string
---@field prefix string
---@field doc? string
---@field [integer] string|{ [1]: string, doc: string } its words, numbered from 0

local WITH_OPTIONS = {
  __call = function(group, options)
    for key, value in pairs(options) do group[key] = value end
    return group
  end,
}

---@return fun(names: string): Group
local function word(kind, ctype)
  return function(names)
    local group = { kind = kind, ctype = ctype, names = {} }
    for name in names:gmatch "%S+" do table.insert(group.names, name) end
    return setmetatable(group, WITH_OPTIONS)
  end
end

-- Arguments. The runtime checks each that is not marked `unchecked`.
words.size = word("size", "int64_t") -- from 0 up to `limit`, or to 2^48
words.integer = word("integer", "int64_t")
words.flag = word("flag", "int")
words.real = word("real", "float") -- finite; as a `factor`, also positive and normal, or 0
words.type = word("type", "ts_type") -- lists its types; the default is the first, or `like` another's
words.choice = word "choice" -- lists its words, or has an `enum`
words.text = word("text", "const char *")

-- The tensors of a single-pass operator. Each lists its sizes, the contiguous one last.
words.input = word("input", "ts_input")
words.output = word("output", "ts_output")
words.update = word("update", "ts_output") -- read, and then written
words.tensor_kinds = { input = true, output = true, update = true }
-- Names the result, whose type may then list these. It adds `scale`, `scale_type` and `scales`.
words.quantised = word "quantised"
words.quantised_types = { "fp8", "e4m3", "e4m3fnuz", "e5m2", "e5m2fnuz", "i8", "mxfp4", "mxfp8" }

---Members that only the operator's own code understands.
---@param ctype string
function words.c(ctype) return word("other", ctype) end

---Keys of a problem line. One that is named like an argument sets that argument.
words.key = word "key"

---In kernel arguments: copies of the call's own.
words.passed = word "passed"

-- Fields of an instance's row in the registry. A trait must be the problem's, or "any".
words.row_text = word("row_text", "const char *")
words.row_number = word("row_number", "int32_t")

---@return fun(name: string): fun(body: table): table
local function declaration(kind)
  return function(name)
    return function(body)
      body.kind, body.name = kind, name
      return body
    end
  end
end

words.operator = declaration "operator"
words.struct = declaration "struct"
words.enum = declaration "enum"
words.constant = declaration "constant"
words.func = declaration "function" -- public, and written by hand

---What a call takes beside its problem.
words.call_members = {
  words.text "instance" { doc = "NULL, or the name of the instance to force" },
  words.c "void *" "workspace" { doc = "16-byte aligned; its contents never matter" },
  words.c "size_t" "workspace_size",
}

-- The enumerations of tilesmith.h.
words.scales = { name = "ts_scale", "none", "tensor", "row", "block" }
words.reductions = { name = "ts_reduce", "ordered", "atomic" }
words.weights = { name = "ts_weights", table.unpack(require("hardware.types").weight_names) }

return words
