// Reads a trace: a CSV file of nodes and one of pods, with the columns of Alibaba's openb trace.
#pragma once

#include "scheduler/simulate/files.h"
#include "scheduler/simulate/input.h"

namespace muster::simulate {

// The model of a node's GPUs becomes the label `model_label`.
absl::StatusOr<Input> read_trace(const File& nodes, const File& pods, bool fill, const Name& model_label);

}  // namespace muster::simulate
