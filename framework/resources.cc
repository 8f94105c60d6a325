#include "framework/resources.h"

#include <absl/strings/str_cat.h>

#include "framework/load.h"

namespace muster {

std::string format_amount(const Name& resource, Int128 amount) {
  int64_t value = static_cast<int64_t>(std::min<Int128>(amount, kUncountable));
  if (resource == kCpu) return value % 1000 == 0 ? absl::StrCat(value / 1000) : absl::StrCat(value, "m");
  std::string_view suffix;
  if (resource == kMemory || resource.text().ends_with("storage") ||
      resource.text().starts_with("hugepages-")) {
    for (std::string_view larger : {"Ki", "Mi", "Gi", "Ti", "Pi"}) {
      if (value == 0 || value % 1024 != 0) break;
      value /= 1024;
      suffix = larger;
    }
  }
  return absl::StrCat(value, suffix);
}

std::string format_amount(const Name& resource, Exact amount) {
  const auto part = static_cast<int64_t>(amount.billionths() % kWholeGpu);
  std::string whole = format_amount(resource, amount.billionths() / kWholeGpu);
  if (part == 0) return whole;
  const std::string digits = absl::StrCat(absl::Dec(part, absl::kZeroPad9));
  return absl::StrCat(whole, ".", digits.substr(0, digits.find_last_not_of('0') + 1));
}

}  // namespace muster
