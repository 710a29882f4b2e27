#pragma once

#include <span>

#include "export/gguf/dialect.h"
#include "export/gguf/gguf_file.h"
#include "text/chat_source.h"
#include "text/gguf_vocabulary.h"

namespace trireme::gguf {

// The keys under the dialect's name.
void add_model_keys(const Dialect& dialect, const Architecture& architecture, Keys& keys);

// Those under "tokenizer". `ends` are the ids at which the model stops.
void add_tokenizer_keys(const GgufVocabulary& vocabulary, const std::optional<ChatSource>& chat,
                        std::span<const int32_t> ends, Keys& keys);

}  // namespace trireme::gguf
