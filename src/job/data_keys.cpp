#include "job/keys.h"

namespace trireme {

std::vector<Key> data_keys() {
  using namespace codec;
  return {
      key("data.train", FIELD(data.train), paths()),
      key("data.eval", FIELD(data.eval), or_null(paths())),
      key("data.columns.prompt", FIELD(data.columns.prompt), or_null(name())),
      key("data.columns.response", FIELD(data.columns.response), or_null(name())),
      key("data.columns.text", FIELD(data.columns.text), or_null(name())),
      key("data.max_length", FIELD(data.max_length), or_auto(integer(2, kMostTokens))),
      key("data.shuffle", FIELD(data.shuffle), boolean()),
      key("data.drop_last", FIELD(data.drop_last), boolean()),
  };
}

}  // namespace trireme
