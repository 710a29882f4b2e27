#pragma once

#include "text/tokenizer_source.h"

namespace trireme {

// As TokenizerSource::read, but it also takes a table with the columns TOKEN and ID: a .csv or .tsv file, or the
// vocab.csv of a folder that has no other vocabulary. Its tokens are whole codes.
TokenizerSource read_tokenizer_or_table(const fs::path& folder_or_file);

}  // namespace trireme
