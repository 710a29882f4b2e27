#pragma once

// Each gives an input to one of our parsers, and checks what comes out. Only an InputError is a proper refusal.

#include "fuzz/input.h"

namespace trireme::fuzz {

// "header" and "data", or the whole "file".
void safetensors(const Input& input);
// A tokenizer's files under their usual names, a "text" to encode, and an "added" token.
void tokenizer(const Input& input);
// A "template" and its "variables".
void jinja(const Input& input);
// Parts named "csv", "json", "mds" and "text", in any encoding or compression that is detected.
void rows(const Input& input);
// A "row" of JSON, as each objective reads it, and through a chat template if it is a conversation.
void samples(const Input& input);
// A model's "config.json", of any family.
void config(const Input& input);
// "tensors" in NF4, FP8 or MXFP4, each with a dtype and a shape or a JSON text, and a "pattern" of bytes to fill them.
void quantized(const Input& input);
// A "manifest" without its checksum, or the whole "file".
void manifest(const Input& input);

}  // namespace trireme::fuzz
