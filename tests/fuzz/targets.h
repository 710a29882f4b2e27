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
// A "manifest" without its checksum, or the whole "file".
void manifest(const Input& input);

}  // namespace trireme::fuzz
