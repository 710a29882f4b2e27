#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/configs.h"
#include "text/definition.h"
#include "text/tokenizer.h"
#include "text/words/vocabulary.h"

namespace trireme::tokenization {

struct AddedToken {
  std::string content;
  int32_t id = 0;
  bool single_word = false;  // it counts only with no word character on either side
  bool lstrip = false;       // it swallows the whitespace before it
  bool rstrip = false;       // ... and after it
  bool normalized = false;   // it is looked for in normalised text
  bool special = false;
};

// Which tokens are added to the model's, which have a role, and which go around a text. It follows Transformers 5.
class SpecialTokens {
 public:
  // Of `source` it takes the tokens that the job adds. The vocabulary must outlive it.
  SpecialTokens(const Definition& definition, const Vocabulary& vocabulary, const Configs& configs,
                const TokenizerSource& source);

  // Of an added token or of the model's.
  std::optional<int32_t> id_of(std::string_view text) const;
  std::optional<int32_t> id_for(std::string_view role) const;

  // Makes an added token special, and the EOS. False if it was both already, or is an ordinary word of the model.
  bool make_eos(int32_t id);

  const std::vector<AddedToken>& added() const { return added_; }
  const std::vector<NamedToken>& named() const { return named_; }
  const std::vector<int32_t>& prefix() const { return prefix_; }
  const std::vector<int32_t>& suffix() const { return suffix_; }
  const std::vector<int32_t>& special_ids() const { return special_ids_; }
  int32_t size() const { return size_; }  // largest id + 1

 private:
  // The id is given as `tokenizers` gives it: the model's own if it has the token, else the next free one.
  const AddedToken& put(AddedToken token);
  void put_listed(const Json& entry, int32_t listed_id);
  void put_if_new(AddedToken token);
  void add_from_configs(const Configs& configs);
  std::vector<Role> default_roles(const Definition& definition, const Configs& configs) const;
  void name_tokens(const Definition& definition, const Configs& configs);
  void read_post_processor(const Json& post_processor, const Configs& configs);
  void read_template(const Json& processor);
  int32_t read_known_id(const Json& id) const;

  const Vocabulary* vocabulary_;
  std::string place_;
  std::vector<AddedToken> added_;
  std::map<std::string, size_t, std::less<>> indices_;  // into `added_`, by content
  int32_t next_id_;
  int32_t size_;
  std::vector<NamedToken> named_;
  std::vector<int32_t> prefix_;
  std::vector<int32_t> suffix_;
  std::vector<int32_t> special_ids_;
};

}  // namespace trireme::tokenization
