// An Explanation as JSON, whose form docs/explain.md gives, and as text to read.
#pragma once

#include <string>

#include "scheduler/explain/explanation.h"
#include "scheduler/kube/json.h"

namespace muster {

kube::Json explanation_json(const explain::Explanation& explanation);
std::string explanation_text(const explain::Explanation& explanation);

}  // namespace muster
