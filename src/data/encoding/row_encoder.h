#pragma once

#include "data/encoding/document.h"
#include "data/encoding/encoding_settings.h"
#include "data/encoding/framing.h"
#include "data/encoding/target_rules.h"
#include "data/prompt.h"

namespace trireme {

// Tokenises rows and marks their targets. It may be called from several threads at once.
class RowEncoder {
 public:
  // Both must outlive it. A token that the options name and the tokenizer lacks is an InputError.
  RowEncoder(const ReadOptions& options, const EncodingSettings& settings)
      : options_(options),
        settings_(settings),
        framing_(options.tokenising, settings),
        targets_(options.targets, settings) {}

  // Throws BadRow.
  Document encode(const Row& row, const DocumentPart& piece) const;

 private:
  // These are in objective_documents.cpp.
  Document for_objective(const Row& row) const;
  // A whole text as Transformers tokenises it for a model that learns nothing of its tokens.
  std::vector<int32_t> whole_text(const Row& row, Document& document) const;
  Document from_preference(const Row& row) const;
  Prompt prompt_of(const Row& row) const;
  const ChatFormat& chat_format() const;

  Document from_ids(const Row& row) const;
  Document from_words(const Row& row, const DocumentPart& piece) const;
  Document from_pair(const Row& row) const;
  Document from_turns(const Row& row) const;
  Document from_chat(const Row& row) const;

  void frame_document(Document& document, const DocumentPart& piece) const;
  void frame_each_sample(Document& document, const DocumentPart& piece) const;
  void end_response(Document& document, size_t response) const;
  void take_channels(const Row& row, Document& document) const;
  void label_all(Document& document) const;
  void count_unknown(Document& document) const;

  const ReadOptions& options_;
  const EncodingSettings& settings_;
  Framing framing_;
  TargetRules targets_;
};

}  // namespace trireme
