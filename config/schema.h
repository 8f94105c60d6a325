// The fields of muster's three kinds. The file reader refuses any other, and the CRDs are written from them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/field.h"
#include "framework/plugin_settings.h"

namespace muster {

inline constexpr std::string_view kGpuSharing = "GpuSharing";
inline constexpr int kMaxPluginWeight = 1'000'000;
inline constexpr int kMostReservations = 64;
inline constexpr std::array<std::string_view, 3> kEvictionScopes = {"own", "all", "none"};
inline constexpr std::array<std::string_view, 2> kGpuReservationModes = {"pod", "none"};

struct Schema {
  enum class Type { kObject, kMap, kList, kText, kBoolean, kInteger, kNumber, kQuantity };
  struct Rule {
    std::string expression;  // In CEL.
    std::string message;
  };

  Type type = Type::kObject;
  std::string name;  // As a field of its parent.
  std::string about;
  std::vector<Schema> parts;  // An object's fields, or the one schema of a map's values or a list's items.
  // Bounds on a number, or on the size of anything else.
  std::optional<int64_t> least;
  std::optional<int64_t> most;
  std::vector<std::string_view> choices;
  std::string pattern;
  std::vector<Rule> rules;
  bool required = false;
  bool nullable = false;

  // The field must exist.
  const Schema& operator[](std::string_view field) const;
  const Schema& each() const { return parts.front(); }

  // These build a schema, and return the result.
  Schema as(std::string field, std::string description = "") &&;
  Schema where(std::string expression, std::string message) &&;
  Schema needed() &&;

  static Schema object(std::vector<Schema> fields) { return {.parts = std::move(fields)}; }
  static Schema map(Schema value, int64_t most) { return {Type::kMap, "", "", {std::move(value)}, {}, most}; }
  static Schema list(Schema item, int64_t most) { return {Type::kList, "", "", {std::move(item)}, {}, most}; }
  static Schema text(int64_t most, std::string pattern = "");
  static Schema one_of(std::span<const std::string_view> choices);
  static Schema integer(int64_t least, int64_t most) { return {Type::kInteger, "", "", {}, least, most}; }
  static Schema boolean() { return {Type::kBoolean}; }
};

// Refuses a key that is none of the object's fields.
void allow_only(const Field& field, const Schema& object);

// `or_else` is a pattern for other values, after a `|`.
Schema duration_schema(std::string_view or_else = "");

// Each is the `spec` of a kind.
const Schema& queue_schema();
Schema shard_schema(std::span<const PluginTraits> plugins);
Schema scheduler_schema(std::span<const PluginTraits> plugins);

}  // namespace muster
