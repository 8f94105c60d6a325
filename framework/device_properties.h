// What a selector or a constraint can know about one device of a ResourceSlice.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "framework/quantity.h"

namespace muster {

// A version by semver.org 2.0.0.
struct Semver {
  uint64_t major = 0;
  uint64_t minor = 0;
  uint64_t patch = 0;
  std::string prerelease;  // Without its `-`.
  std::string build;       // Without its `+`.

  // Null unless `text` is strictly a version: three numbers, no `v` and no leading zeros.
  static std::optional<Semver> parse(std::string_view text);

  // Precedence, which ignores `build`.
  std::strong_ordering compare(const Semver& other) const;
  // The same text, as matchAttribute demands.
  bool operator==(const Semver&) const = default;
};

// Two devices satisfy matchAttribute if their values are ==.
using AttributeValue = std::variant<std::string, int64_t, bool, Semver>;

struct QualifiedName {
  std::string domain;
  std::string name;

  bool operator==(const QualifiedName&) const = default;
};

// Splits `domain/name`. A bare name belongs to the domain `driver`.
QualifiedName split_qualified_name(std::string_view text, std::string_view driver);

struct DeviceAttribute {
  std::string domain;
  std::string name;
  AttributeValue value;

  bool operator==(const DeviceAttribute&) const = default;
};

struct DeviceCapacity {
  std::string domain;
  std::string name;
  Quantity value;

  bool operator==(const DeviceCapacity&) const = default;
};

struct DeviceProperties {
  std::string driver;
  // In any order. Of two entries with one domain and name, the first counts.
  std::vector<DeviceAttribute> attributes;
  std::vector<DeviceCapacity> capacities;

  // Null if the device has none of that name.
  const AttributeValue* attribute(std::string_view domain, std::string_view name) const;

  bool operator==(const DeviceProperties&) const = default;
};

}  // namespace muster
