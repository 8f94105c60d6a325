#include "scheduler/explain/html.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

namespace muster::html {
namespace {

constexpr std::string_view kCommonHead = R"(
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
)";

constexpr std::string_view kCommonStyle = R"(
:root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--text:#1b2129;--faint:#5d6877;--line:#dfe3e8;
--free:#e5e8ed;--alert:#b4351f;--other:#566070;--rest:#b3a898;--c0:#3572d4;--c1:#ee8a26;--c2:#2c9f62;
--c3:#d8483f;--c4:#8a5fd0;--c5:#26b1c4;--c6:#e070b0;--c7:#d3b514;--c8:#96603c;--c9:#93c04a}
@media(prefers-color-scheme:dark){:root{--page:#111419;--card:#1b2027;--text:#e6e9ee;--faint:#9aa5b4;
--line:#303843;--free:#2d343f;--alert:#ff9280;--other:#aab3c0;--rest:#756d61;--c0:#528df0;--c4:#a27fe6;--c8:#ad7650}}
*{box-sizing:border-box}
body{margin:0 auto;max-width:1240px;padding:20px clamp(10px,2.5vw,28px);background:var(--page);
color:var(--text);font:14px/1.45 system-ui,sans-serif;font-variant-numeric:tabular-nums}
header{display:flex;flex-wrap:wrap;align-items:baseline;gap:2px 14px;margin-bottom:14px}
h1{margin:0;font-size:22px}h2{margin:0 0 8px;font-size:16px}h3{margin:12px 0 6px;font-size:13px}
p{margin:6px 0 0}header p,small,.faint{color:var(--faint);font-weight:400}small{font-size:12px}
header p,h3,.legend,.name{overflow-wrap:anywhere}
section{margin-bottom:14px;padding:14px 16px;background:var(--card);border:1px solid var(--line);border-radius:8px}
.scroll{overflow-x:auto}
table{width:100%;border-collapse:collapse}
th,td{padding:5px 14px 5px 0;text-align:left;vertical-align:baseline}
th:last-child,td:last-child{padding-right:0}
thead th{color:var(--faint);font-size:12px;font-weight:500}
tbody th{font-weight:500}tbody tr{border-top:1px solid var(--line)}
.number{text-align:right;white-space:nowrap}
.legend{display:flex;flex-wrap:wrap;gap:2px 16px;margin:0 0 6px;padding:0;list-style:none;font-size:13px}
.swatch{display:inline-block;width:10px;height:10px;margin-right:6px;border-radius:2px}
)";

}  // namespace

std::string escape(std::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string document(std::string_view title, std::string_view subtitle, std::string_view style,
                     std::string_view body) {
  return absl::StrCat(kOpening, kCommonHead, "<title>", escape(title), "</title>\n<style>", kCommonStyle,
                      style, "</style></head>\n<body><header><h1>", escape(title), "</h1><p>",
                      escape(subtitle), "</p></header>\n<main>\n", body, "</main></body></html>\n");
}

std::string grouped(size_t number) { return grouped(absl::StrCat(number)); }

std::string grouped(std::string number) {
  const size_t digits = std::min(number.find_first_not_of("0123456789"), number.size());
  for (size_t end = digits; end > 3; end -= 3) number.insert(end - 3, ",");
  return number;
}

std::string counted(size_t number, std::string_view noun) {
  return absl::StrCat(grouped(number), " ", noun, number == 1 ? "" : "s");
}

std::string legend_entry(std::string_view colour, std::string_view label) {
  return absl::StrCat(R"(<li><span class="swatch" style="background:)", colour, "\"></span>", escape(label),
                      "</li>");
}

std::string Palette::colour(size_t index) { return absl::StrCat("var(--c", index % kColours, ")"); }

// Colours go by name, so that they stay put while the sizes change.
Palette::Palette(const std::map<Name, double>& sizes) {
  std::vector<std::pair<Name, double>> largest(sizes.begin(), sizes.end());
  std::ranges::stable_sort(largest, std::greater(), &std::pair<Name, double>::second);
  for (const auto& [queue, size] : largest | std::views::take(kColours)) coloured_[queue];
  size_t next = 0;
  for (auto& [queue, css] : coloured_) css = colour(next++);
  rest_ = sizes.size() - coloured_.size();
}

std::string_view Palette::of(const Name& queue) const {
  const auto found = coloured_.find(queue);
  return found != coloured_.end() ? found->second : kRest;
}

}  // namespace muster::html
