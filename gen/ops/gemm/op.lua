local product = require "gemm.product"
local s = require "schema.words"

local steps = s.enum "ts_step_code" {
  prefix = "TS_STEP_", "end", "bias", "add", "mul", "bilinear",
  doc = "An epilogue's built-in steps, and the activations. A chain has four bits a step, the first lowest.",
}
for _, name in ipairs(require("activations").names) do table.insert(steps, name) end
table.insert(steps, { "defined", doc = "a config's own, which only an instance made for it has" })
assert(#steps <= 17, "the built-in steps must fit in four bits")

local layout = s.enum "ts_layout" {
  prefix = "TS_", "nt", "nn", "tn", "tt",
  doc = [[
All matrices are row-major. The first letter is A's: [M,K] for N, [K,M] for T.
The second is B's: [K,N] for N, [N,K] for T.]],
}

return s.operator "gemm" {
  doc = "E = epilogue(a_op(A) * b_op(B), D0, D1, ...)",
  config = product.config "gemm",

  declarations = {
    layout,
    s.enum "ts_d_shape" {
      prefix = "TS_D_", "full", "row", "column",
      doc = "A D has a value for each element of E, for each row, or for each column.",
    },
    product.d_inputs "gemm",
  },

  arguments = {
    product.sizes,
    s.type "dtype" { doc = "of A and B; bf16 by default" },
    product.out,
    s.choice "layout" { enum = layout },
    product.reduce,
    s.c "ts_input" "a b",
    product.results,
    s.text "b_op" { doc = "likewise" },
    product.options,
    product.quantising,
    product.invariant(),
  },
  released_through = "b_scale",

  keys = product.keys(false),

  kernel = {
    declarations = {
      steps,
      s.constant "TS_STEP_BITS" { 4 },
      s.constant "TS_MAX_CHAIN" { 8 },
      s.enum "ts_destination" { prefix = "TS_TO_", "output", "workspace", "atomics", doc = "Where a block's sums go." },
      s.enum "ts_joining" {
        prefix = "TS_JOIN_", "apart", "stream", "cluster",
        doc = "How slices of K meet: after the launch, in the workspace during it, or in a cluster's LDS.",
      },
      s.constant "TS_MOST_STREAMED" { 255, doc = "Slices of one tile that a counter can count." },
      s.constant "TS_COUNTERS" { 16, doc = "Of one tile that stream-K cuts: 8 bytes for each wave." },
      s.struct "ts_reciprocals" {
        doc = [[What `ts_divided` takes for the divisors that lead from a block to its tile. A plane has the tiles of
          one batch and slice, and a group has rows of tiles: the last may have fewer.]],
        s.c "unsigned" "xcds plane slices tiles_n group last_group cut_tiles",
      },
      s.constant "TS_REALIGN_THREADS" { 256 },
      s.struct "ts_row_copy" {
        doc = "An operand's rows, and where their aligned copy goes. Strides count bytes, and a chunk has 16.",
        s.c "const char *" "from",
        s.c "char *" "to",
        s.c "long long" "row_stride batch_stride",
        s.c "unsigned" "rows row_bytes",
        s.c "unsigned" "row_chunks chunks" { doc = "of the copy; none if the operand stays where it is" },
      },
      s.struct "ts_realign_args" { s.c "ts_row_copy" "a b" },
      s.constant "TS_HELPER_THREADS" { 256, doc = "The block of the kernels around a product." },
      s.constant "TS_QUANTISED_RUN" { 16, doc = "The elements that a thread quantises." },
      s.struct "ts_quantising" {
        s.c "ts_kernel_matrix" "from to scales",
        s.c "long long" "rows columns",
        s.c "long long" "batch_rows" { doc = "of `from` and of given scales; 0 without a batch" },
        s.c "unsigned" "from_type" { doc = "TS_OUT_..." },
        s.c "unsigned" "has_whole_runs" { doc = "whether its rows are aligned multiples of 16 bytes" },
        s.c "unsigned" "part_bits" { doc = "2 to this many blocks share a row that has one scale" },
        s.c "unsigned" "scales_given powers_of_two",
        s.c "unsigned" "beside_sort" { doc = "experts: whether it needs nothing of the launches before it" },
        s.c "unsigned" "sorted_copies" { doc = "experts: 0, or the pairs of a row, to whose sorted rows it goes" },
        s.c "unsigned" "blocks",
      },
      s.struct "ts_permuting" {
        doc = "Rows of 16-bit elements, whose copy has K in the weights' order, and zeros up to a multiple of 32.",
        s.c "ts_kernel_matrix" "from to",
        s.c "const char *" "order" { doc = "act_order's; without one, the kernel takes nibbles in the other order" },
        s.c "long long" "order_stride rows columns batch_rows",
        s.c "unsigned" "repeats_last" { doc = "in place of the zeros, of which an `a_op` may make infinities" },
        s.c "unsigned" "to_mx_order" { doc = "whether the kernel is the one that takes them in the order of K" },
        s.c "unsigned" "blocks",
      },
      s.struct "ts_widening" {
        s.c "ts_kernel_matrix" "from",
        s.c "float *" "to",
        s.c "long long" "rows columns count",
      },
      s.struct "ts_widening_args" { s.c "ts_widening" "jobs" { count = 3 }, s.c "unsigned" "blocks" },
    },
    s.c "ts_kernel_matrix" "a b e",
    s.c "ts_kernel_matrix" "d" { count = 4 },
    s.c "ts_kernel_matrix" "a_scale b_scale" {
      doc = [[With a column for each block of K: floats, or e8m0 for an MX type. For nvfp4, `b_scale` has
        the floats of gate and up, and counts in bytes.]],
    },
    s.c "long long" "up_weights up_scales" { doc = "gated: from the gate's to the up projection's" },
    s.c "ts_kernel_matrix" "groups" {
      doc = [[The packed scales. These and packed weights have a row for each 16 of N, and count in bytes.
        The column stride leads from an even row to the next.]],
    },
    s.c "long long" "up_groups",
    s.c "long long" "m n k" { doc = "K counts elements, of which mxfp4's are pairs" },
    s.c "long long" "tiles_m tiles_n slices k_per_slice work_items" {
      doc = "The work is batches x slices x tiles_m x tiles_n items; a cluster's tiles count as one.",
    },
    s.c "char *" "workspace" {
      doc = "sums as [batch][slice][gate, up][m][workspace_ld]; stream-K has counters, then whole tiles of sums",
    },
    s.c "long long" "workspace_ld",
    s.c "unsigned" "blocks" { doc = "of this launch" },
    s.c "unsigned" "destination" { doc = "TS_TO_..." },
    s.c "unsigned" "group_shift" { doc = "packed scales: k >> group_shift is the group" },
    s.c "unsigned" "tiled_groups" { doc = "whether those lie as the MX orders have them" },
    s.c "unsigned" "xcds" { doc = "among which the device deals out consecutive blocks" },
    s.c "ts_reciprocals" "over",
    s.passed "alpha beta",
    s.c "float" "product_factor" { doc = "ahead of the epilogue's first step" },
    s.c "float" "addend_factor" { doc = "of the D of each `add`" },
    s.c "float" "gain" { doc = "atomics: what becomes of a sum of 1" },
    s.c "float" "gate_limit" { doc = "flatmm: infinite for none" },
    -- What short kernels do not read comes last, so that they miss fewer cache lines.
    s.c "unsigned" "joining" { doc = "TS_JOIN_..." },
    s.c "unsigned" "whole_tiles cut_tiles first_tail" {
      doc = [[stream-K: the items are whole tiles, and then a slice of each cut tile in turn. From the item
        `first_tail` on, the last slices are so short that a block takes several.]],
    },
    s.c "unsigned" "k_lead" { doc = "by which the first slice is longer" },
    s.c "unsigned" "height box_rows" { doc = "the rows of a tile, and of A's box" },
    s.c "unsigned" "slice_groups" { doc = "finish: how many threads share the slices of one sum" },
    s.c "unsigned" "chain out" { doc = "general instances: the built-in steps, and TS_OUT_..." },
    s.c "unsigned" "gate" { doc = "general instances: the TS_STEP_... of the gate's activation" },
  },

  row = {
    doc = [["any" means a run-time argument: in `epilogue` built-in steps, in `scale` all but block, ]]
      .. "and in `gated` all but none.",
    s.row_text "dtype out layout epilogue",
    s.row_text "a_op b_op" { doc = '"none" or a defined name' },
    s.row_text "scale",
    s.row_text "weights" { doc = '"plain" for gemm; "dtype" or a format for flatmm' },
    s.row_text "gated",
    s.row_number "tile_m tile_n tile_k",
    s.row_number "vector_a vector_b vector_e" { doc = "elements; pointers and strides must be multiples" },
    s.row_number "half_runs" { later = true, doc = "1 if a thread writes only half of `vector_e` at a time" },
    s.row_number "cluster_m cluster_n persistent",
    s.row_number "box_a box_b box_e" { doc = "rows of a tensor map's box; 0 without tensor maps" },
    s.row_number "least_group" { doc = "where a tensor map brings the scales of 4-bit weights, else 0" },
    s.row_number "zeros" { later = true, doc = "1 if int4 has zero points" },
    s.row_number "mx_nibbles" { later = true, doc = "1 if it takes nibbles in the order of K" },
    s.row_number "nontemporal" { later = true, doc = "1 if it tells the caches that no other tile reads its B" },
    s.row_number "staggered" { doc = "1 if columns of tiles begin at different places in K" },
    s.row_number "realigns" { later = true, doc = "1 if it first copies an A or B that breaks its vector width" },
    s.row_number "group_rows by_xcd" { later = true, doc = "the order of its tiles; the second is 1 or 0" },
    s.row_number "least_height height_step" {
      later = true, doc = "where A and B are swapped, the fewest rows that it multiplies, and the steps to `tile_m`",
    },
    s.row_number "stream_k" { later = true, doc = "1 if slices can meet in the workspace, in one launch" },
    s.row_number "slices_at_once" { later = true, doc = "that the last of many slices reads together; else 0" },
    s.row_number "cluster_slices" { later = true, doc = "the most that can meet in a cluster" },
    s.row_number "quantises" { later = true, doc = "1 if an expert's intermediate can leave quantised" },
    s.row_number "step_cycles" { doc = "estimate for one K tile on one CU" },
    s.row_number "least_step_cycles" { later = true, doc = "the same at `least_height`, if it has several" },
    s.row_number "wait_cycles" { doc = "the least that a K tile takes for one block, waiting for loads" },
    s.row_number "start_cycles" { later = true, doc = "estimate for fetching its code, where that is fitted" },
    s.row_number "shared_cycles" { later = true, doc = "likewise, what each further block of a CU adds to the next" },
    s.row_number "tile_cycles" { doc = "estimate for the epilogue of one output tile" },
  },
  traits = { "dtype", "out", "layout", "epilogue", "a_op", "b_op", "scale" },
}
