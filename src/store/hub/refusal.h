#pragma once

#include "base/error.h"
#include "store/http.h"
#include "store/hub/name.h"
#include "store/hub/settings.h"

namespace trireme {

// An answer from the Hub that asking again will not change: gated, private, missing.
class HubRefusal : public InputError {
 public:
  using InputError::InputError;
};

HubRefusal explain_refusal(const HttpResponse& response, const HubName& name, const HubSettings& settings);

// `problem`, for a repository that may be mistyped, private, or meant as a folder.
HubRefusal unknown_repository(const HubName& name, std::string_view problem);

}  // namespace trireme
