// Readers for the parts that Kubernetes objects share. Each fails its Field on what Kubernetes refuses.
#pragma once

#include <array>

#include "config/field.h"
#include "framework/labels.h"
#include "framework/resources.h"

namespace muster {

inline constexpr size_t kMaxListedResources = 256;
// Node names take the first two, label selectors the first kLabelOperators, and node affinity all.
inline constexpr std::array<std::string_view, 6> kSelectorOperators = {"In",           "NotIn", "Exists",
                                                                       "DoesNotExist", "Gt",    "Lt"};
inline constexpr size_t kLabelOperators = 4;

// Whether it can be a label's value that is not empty, or the part of a key after the slash.
bool is_label_word(std::string_view text);

// Accepts an object's whole metadata, as kubectl prints it, and returns the name's field.
Field name_in_metadata(const Field& metadata);

// A name that pods can give in a label. Required.
Name read_label_safe_name(const Field& field);

// A name that pods can give as their `schedulerName`. Required.
Name read_scheduler_name(const Field& field);

// Required.
Name read_namespace_name(const Field& field);

// The key of a map's entry, which stands for a label's value that is not empty.
Name key_as_label_value(const Field& entry);

// A label's key or a resource's name, as `noun` says. Required.
Name read_qualified_name(const Field& field, std::string_view noun);

// `matchExpressions`, which may also compare numbers, and `matchFields`.
NodeTerm read_node_term(const Field& field);

// `matchLabels`, sorted by key, and then `matchExpressions`.
Selector read_selector(const Field& field);

// A map from resource names to quantities of 0 or more.
Resources read_resources(const Field& field);

}  // namespace muster
