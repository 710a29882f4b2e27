#pragma once

#include <string>

#include "data/files/parquet/module.h"

namespace trireme {

// It is never unloaded. If it is missing, the InputError names `place`.
const TriremeParquet& load_parquet_module(const std::string& place);

}  // namespace trireme
