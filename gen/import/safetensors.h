// The headers of a checkpoint's weights. The data behind them is never read.
#ifndef GEN_IMPORT_SAFETENSORS_H
#define GEN_IMPORT_SAFETENSORS_H

#include "gen/import/reader.h"

// The Tensors of gen/lua/models/weights.lua, for the files in `folder`, which is empty or ends with
// a slash. A file that cannot be read gets a remark.
json_t *read_weight_headers(reader *in, const char *folder);

// Adds one header's tensors to `tensors`, an object in which like tensors of experts are one.
bool add_header_tensors(const char *file, const char *header, size_t size, json_t *tensors,
                        failure *why);

#endif
