#pragma once

// A reader for each form in which tokenizers are stored, and what the readers share.

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/definition.h"

namespace trireme::tokenization {

Definition read_tokenizer_json(const TokenizerSource& source, const Configs& configs);
Definition read_sentencepiece(const TokenizerSource& source, const Configs& configs);
Definition read_tiktoken(const TokenizerSource& source, const Configs& configs);
Definition read_vocab_and_merges(const TokenizerSource& source, const Configs& configs);
Definition read_vocab_txt(const TokenizerSource& source, const Configs& configs);

// SentencePiece and tiktoken both call their file tokenizer.model.
bool looks_like_tiktoken(std::string_view contents);

// The tokens of vocab.json, with no settings yet.
Definition read_vocab_json(const TokenizerSource& source);
// Gives settings to tokens that came without merges: those of BERT, or those for whole codes.
Definition as_word_list(Definition definition, const Configs& configs);

// An empty definition, whose messages will name the file at `place`.
Definition converted_from(const std::string& place);
void set_components(const nlohmann::json& components, Definition& definition);

// From "left right".
std::optional<Definition::Merge> parse_merge(std::string_view line);

// The lines of a text file, without their ends, and without the empty lines that end the file.
std::vector<std::string_view> lines_of(std::string_view contents, const std::string& place);

// Without the spaces and tabs around it, no-break spaces included.
std::string_view trimmed(std::string_view line);

// By a search through all of them.
bool has_token(const Definition& definition, std::string_view text);

// For models that rank tokens and not pairs: every way to join two tokens into a third, by the third's position.
std::vector<Definition::Merge> merges_into(std::span<const std::string_view> ranked, const std::string& place);

// Sets the prefix and suffix from `add_bos_token` and `add_eos_token`.
void add_bos_and_eos(const Configs& configs, bool adds_bos_by_default, Definition& definition);

}  // namespace trireme::tokenization
