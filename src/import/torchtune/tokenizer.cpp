#include "import/torchtune/tokenizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/wording.h"
#include "import/torchtune/message_formats.h"
#include "import/torchtune/sections.h"

namespace trireme::import::torchtune {
namespace {

using enum MessageFormat;

struct TokenizerKind {
  std::string_view builder;
  MessageFormat format;
  std::string_view eos;  // empty for the vocabulary's own
  std::string_view prompt_template;
};

constexpr std::string_view kLlama2Template = "torchtune.models.llama2.Llama2ChatTemplate";
constexpr std::array kTokenizerKinds = {
    TokenizerKind{"llama2_tokenizer", kSentencePiece, "", kLlama2Template},
    TokenizerKind{"mistral_tokenizer", kSentencePiece, "", "torchtune.models.mistral.MistralChatTemplate"},
    TokenizerKind{"llama3_tokenizer", kLlama3, "<|end_of_text|>"},
    TokenizerKind{"qwen2_tokenizer", kQwen2, "<|im_end|>"},
    TokenizerKind{"qwen2_5_tokenizer", kQwen2, "<|im_end|>"},
    TokenizerKind{"qwen3_tokenizer", kQwen2, "<|im_end|>"},
};

// Returns whether the vocabulary is the one that the config names, and so has that kind's special tokens.
bool translate_files(Translation& t, const Entry& tokenizer) {
  const Entry path = tokenizer["path"];
  const Entry merges = tokenizer["merges_file"];
  const Entry specials = tokenizer["special_tokens_path"];
  const fs::path file = absolute_path(path.required().text());
  std::error_code ignored;
  const bool falls_back = t.override_of("model.source") && !fs::exists(file, ignored);
  if (t.override_of("model.tokenizer") || falls_back) {
    if (!t.override_of("model.tokenizer"))
      t.differs(fmt::format("{} is not here, so the tokenizer is that of model.source", shorten(file.string(), 200)));
    merges.has_no_effect();
    specials.has_no_effect();
    return false;
  }

  if (merges && absolute_path(merges.text()) != file.parent_path() / "merges.txt") {
    merges.refuse(fmt::format("{} is not the merges.txt beside tokenizer.path", merges.shown()),
                  "put it there, or give the tokenizer's folder with model.tokenizer=FOLDER");
  }
  const fs::path whole = absolute_path(specials.text());
  if (specials && whole.filename() != "tokenizer.json") {
    specials.refuse(
        "special tokens are read only with their vocabulary, from a tokenizer.json or a tokenizer_config.json",
        "give a folder with either through model.tokenizer=FOLDER");
  }
  t.set("model.tokenizer", (specials ? whole : file).string(), specials ? specials : path);
  return true;
}

void read_prompt_template(const Entry& given, std::string_view usual, MessageStyle& style) {
  if (given.is_map()) {
    for (const Entry& role : given.children()) {
      const std::vector<std::string> tags = role.texts();
      if (tags.size() == 2) {
        style.tags.push_back({role.name(), tags[0], tags[1]});
      } else if (role) {
        role.refuse(fmt::format("{} is not valid", role.shown()),
                    "give the texts before and after a message, as a list");
      }
    }
    return;
  }
  const std::string name = given.is_given() ? given.text() : std::string(usual);
  if (name.empty()) return;
  const auto tags = tags_of_prompt_template(name);
  if (!tags) {
    return given.refuse(
        fmt::format("{} is none of torchtune's templates, and Python cannot be run here", given.shown()),
        "give its texts as a map, such as tokenizer.prompt_template='{user: [\"Q: \", \" A: \"]}'");
  }
  style.tags = *tags;
  style.llama2_system = name.ends_with("Llama2ChatTemplate");
}

void translate_cut(Translation& t, const TokenizerKind& kind, const SampleForm& form, const Entry& limit) {
  const Entry side = t["tokenizer.truncation_type"];
  if (form.limit == 0) {
    side.has_no_effect();
    t.set("data.max_length", "model", limit, "no cut");
    return t.set("data.long_samples", "truncate", "only what the model cannot take");
  }
  // A plain text is cut one token shorter, and gets no EOS back.
  t.set("data.max_length", form.is_text ? form.limit - 1 : form.limit, limit, form.is_text ? "less one" : "");
  t.set("model.extrapolate", true, "the limit may be above the model's");
  t.set("data.long_samples",
        side.choice("left right", "right") == "left" && !form.is_text ? "truncate_left" : "truncate", side);
  if (is_dpo(t)) {
    t.differs("an answer that is cut gets no EOS in place of its last token");
  } else if (!form.is_text) {
    t.set("data.cut_end", kind.format == kSentencePiece ? "eos" : "masked_eos", "a cut sample ends with EOS");
  }
}

}  // namespace

void translate_tokenizer(Translation& t, const SampleForm& form, const Entry& source_of_limit) {
  const Component tokenizer(t["tokenizer"]);
  const auto* const kind = std::ranges::find(kTokenizerKinds, tokenizer.own_name(), &TokenizerKind::builder);
  if (kind == kTokenizerKinds.end()) {
    return tokenizer.refuse("only the message formats of torchtune's Llama, Mistral and Qwen tokenizers are reproduced",
                            "name one of those, as tokenizer=torchtune.models.llama3.llama3_tokenizer");
  }
  const bool has_its_tokens = translate_files(t, tokenizer.section);
  translate_cut(t, *kind, form, source_of_limit);

  const std::string eos = tokenizer.section["eos_token"].text(kind->eos);
  if (form.is_text && !form.adds_eos) {
    t.set("data.eos", "none", "add_eos is false");
  } else if (has_its_tokens && !eos.empty() && (form.is_text || form.limit > 0)) {  // otherwise the template writes it
    t.set("data.eos", eos, tokenizer.entry);
  }
  if (kind->format != kQwen2) t.set("data.special_text", "text", tokenizer.entry);

  MessageStyle style{.format = kind->format, .truncates = form.limit > 0, .ends_with_answer = is_dpo(t), .eos = eos};
  // Tokenizers had no templates of their own in 0.2.
  read_prompt_template(tokenizer.section["prompt_template"], is_of_release_0_2(t) ? "" : kind->prompt_template, style);
  t.set("data.chat_template", chat_template_for(style), tokenizer.entry, "its format of messages");
}

}  // namespace trireme::import::torchtune
