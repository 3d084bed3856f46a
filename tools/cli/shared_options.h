// The options that several commands take.
#ifndef TOOLS_CLI_SHARED_OPTIONS_H
#define TOOLS_CLI_SHARED_OPTIONS_H

#include "gen/import/inputs.h"
#include "tools/cli/options.h"

// clang-format off
#define DEPLOYMENT_OPTIONS(o)                                                                      \
  {"tp", 0, "N", "ranks that share a model (1)", .number = &(o).deployed.tp, .min = 1,             \
   .max = 4096},                                                                                   \
  {"ep", 0, "N", "ranks that share out its experts whole (1)", .number = &(o).deployed.ep,         \
   .min = 1, .max = 4096},                                                                         \
  {"max-tokens", 0, "N", "the most tokens in one of its steps (8192)",                             \
   .number = &(o).deployed.max_tokens, .min = 1, .max = 1 << 20},                                  \
  {"context", 0, "N", "the most keys in one of its sequences (as --max-tokens)",                   \
   .number = &(o).deployed.context, .min = 1, .max = 1 << 20},                                     \
  {"page", 0, "N", "keys in a page of its cache (16)", .number = &(o).deployed.page, .min = 1,     \
   .max = 1 << 20},                                                                                \
  {"kv", 0, "dtype|fp8", "the type of its cache", .text = &(o).deployed.kv},                       \
  {"as", 0, "FAMILY", "read it as this family, or by this .lua file",                              \
   .text = &(o).deployed.family},                                                                  \
  {"dtype", 0, "TYPE", "in place of a model's type, or where a table has none",                    \
   .text = &(o).deployed.dtype},                                                                   \
  {"scale", 0, "KIND", "likewise for 8 bits: tensor, row or block", .text = &(o).deployed.scale},  \
  {"weights", 0, "FORMAT", "likewise: dtype, int4, mxfp4, nvfp4, fp8, i8 or mxfp8",                \
   .text = &(o).deployed.weights},                                                                 \
  {"packed", 0, NULL, "projections have packed weights, so they are flatmm",                       \
   .flag = &(o).deployed.packed},                                                                  \
  {"skip-unserved", 0, NULL, "report the rows and parts that cannot be served, and go on",         \
   .flag = &(o).skip_unserved}

// `purpose` is the help of --for.
#define INPUT_OPTIONS(o, purpose)                                                                  \
  {"for", 0, "INPUT", purpose, .list = &(o).files}, DEPLOYMENT_OPTIONS(o)

#define EXPANSION_OPTIONS(o)                                                                       \
  {"arch", 0, "A,B", "only these architectures (default: all the config's)", .list = &(o).archs},  \
  INPUT_OPTIONS((o).inputs, "only the instances that this file's problems need"),                  \
  {"only", 0, "GLOB", "only the instances whose name matches", .list = &(o).globs},                \
  {"shard", 0, "I/N", "every N-th instance, from the I-th on", .shard = &(o).part},                \
  {"templates", 0, "DIR", "templates to use before the built-in ones", .text = &(o).templates},    \
  {"jobs", 'j', "N", "threads and compilers at a time", .number = &(o).jobs, .min = 1,             \
   .max = 1024},                                                                                   \
  {"json", 0, NULL, "print JSON lines", .flag = &(o).json}
// clang-format on

#endif
