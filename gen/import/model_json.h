// A checkpoint's JSON files, as Python writes them and as gen/lua/models/section.lua takes them.
#ifndef GEN_IMPORT_MODEL_JSON_H
#define GEN_IMPORT_MODEL_JSON_H

#include <jansson.h>

#include "gen/base/failure.h"

// A JsonFile, without its name. `text` has been decoded, and `path` is for messages.
json_t *model_json(const char *path, const char *text, failure *why);

#endif
