// What the status page and a simulation's report share: escaping, colours and the frame of a document.
// A document has no script and loads nothing, so it reads the same from a server and from a file.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "framework/name.h"

namespace muster::html {

// How every document begins.
inline constexpr std::string_view kOpening =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"generator\" "
    "content=\"muster\">";

// For an element's text or a quoted attribute. Users' text goes nowhere else, and never into a style.
std::string escape(std::string_view text);

// `title` and `subtitle` are text, `style` is CSS beyond the common rules, and `body` is markup.
std::string document(std::string_view title, std::string_view subtitle, std::string_view style,
                     std::string_view body);

// `1,234`, and `1 node` or `2 nodes`.
std::string grouped(size_t number);
std::string grouped(std::string number);  // Which may go on with a fraction or a unit.
std::string counted(size_t number, std::string_view noun);

// An entry of a legend. `colour` is CSS, and `label` is text.
std::string legend_entry(std::string_view colour, std::string_view label);

// Gives the largest queues a colour each, and all the rest one more.
class Palette {
 public:
  static constexpr size_t kColours = 10;
  static constexpr std::string_view kRest = "var(--rest)";

  static std::string colour(size_t index);

  explicit Palette(const std::map<Name, double>& sizes);

  std::string_view of(const Name& queue) const;
  const std::map<Name, std::string>& coloured() const { return coloured_; }
  // How many queues share kRest.
  size_t rest() const { return rest_; }

 private:
  std::map<Name, std::string> coloured_;
  size_t rest_ = 0;
};

}  // namespace muster::html
