// Opens a document in headless Chromium, and tells what the browser made of it.
#pragma once

#include <cstdlib>
#include <set>
#include <string>
#include <vector>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <unistd.h>

#include "scheduler/kube/json.h"
#include "test/launcher/process.h"

namespace muster::testing {

using Catch::Matchers::ContainsSubstring;

// A name that would end a style, a title or an attribute, and add an element, if it were not escaped.
inline std::string with_markup(std::string_view name) {
  return absl::StrCat(name, R"("'></style></title></svg><img src=x onerror=alert(1)>&amp;)");
}

// Skips the test if there is none, except in CI.
inline std::string find_browser() {
  const char* path = std::getenv("PATH");
  for (const char* name : {"chromium", "chromium-browser", "google-chrome"}) {
    for (std::string_view folder : absl::StrSplit(path != nullptr ? path : "", ':', absl::SkipEmpty())) {
      std::string program = absl::StrCat(folder, "/", name);
      if (access(program.c_str(), X_OK) == 0) return program;
    }
  }
  constexpr const char* kMissing = "No chromium, chromium-browser or google-chrome is on PATH; install one";
  if (std::getenv("CI") != nullptr) FAIL(kMissing);
  SKIP(kMissing);
  return "";
}

// The documents forbid scripts, so another page frames them, as narrow as a phone, and looks inside.
inline constexpr std::string_view kInspector = R"js(<!DOCTYPE html><body><script>
function inspect(frame) {
  const view = frame.contentWindow, page = view.document;
  const all = selector => [...page.querySelectorAll(selector)];
  return {
    text: page.body.innerText,
    tags: all('*').map(e => e.localName),
    attributes: all('*').flatMap(e => e.getAttributeNames()),
    links: all('[href]').map(e => e.getAttribute('href')),
    styles: all('style').map(e => e.textContent).concat(all('[style]').map(e => e.style.cssText)).join(),
    loaded: view.performance.getEntriesByType('resource').map(e => e.name),
    policy: page.querySelector('head > meta[http-equiv=Content-Security-Policy]')?.content,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    nodes: all('.map i').map(e => ({title: e.title, width: e.offsetWidth,
                                    fill: view.getComputedStyle(e).backgroundImage})),
    legend: Object.fromEntries(all('.legend li').reverse().map(
        e => [e.textContent, view.getComputedStyle(e.firstChild).backgroundColor])),
    plots: Object.fromEntries(all('svg[role=img]').map(e => [e.getAttribute('aria-label'),
        [...e.querySelectorAll('path')].filter(path => path.getTotalLength() > 0).length])),
  };
}
onload = () => {
  const found = JSON.stringify([...document.querySelectorAll('iframe')].map(inspect));
  document.body.textContent = '@found@' + btoa(unescape(encodeURIComponent(found))) + '@found@';
};
</script>)js";

// For each document, what kInspector found.
inline kube::Json::Array render(const std::vector<std::string>& documents) {
  const std::string browser = find_browser();
  const launcher::ScratchFolder folder;
  std::string inspector(kInspector);
  for (size_t i = 0; i < documents.size(); ++i) {
    folder.write(absl::StrCat(i, ".html"), documents[i]);
    absl::StrAppend(&inspector, R"(<iframe width="400" height="800" src=")", i, R"(.html"></iframe>)");
  }
  launcher::Command command = {browser,
                               "--headless",
                               "--disable-gpu",
                               "--disable-quic",
                               "--no-first-run",
                               "--disable-background-networking",
                               "--disable-component-update",
                               "--disable-sync",
                               "--allow-file-access-from-files",
                               "--user-data-dir=" + (folder.path() / "profile").string(),
                               "--dump-dom",
                               folder.write("inspector.html", inspector).string()};
  // Chromium does not start as root with its sandbox.
  if (geteuid() == 0) command.emplace_back("--no-sandbox");
  const std::string output = folder.run(command);
  INFO(output);
  const std::vector<std::string_view> parts = absl::StrSplit(output, "@found@");
  std::string text;
  REQUIRE(parts.size() == 3);
  REQUIRE(absl::Base64Unescape(parts[1], &text));
  const absl::StatusOr<kube::Json> found = kube::Json::parse(text);
  REQUIRE(found.ok());
  REQUIRE(found->items().size() == documents.size());
  return found->items();
}

// Nothing was injected, nothing is loaded or linked from elsewhere, and all fits a narrow window.
inline void check_self_contained(const kube::Json& page) {
  const auto unexpected = [&](std::string_view key, std::string_view names) {
    const std::set<std::string> expected = absl::StrSplit(names, ' ');
    std::set<std::string> others;
    for (const kube::Json& name : page[key].items()) {
      if (!expected.contains(name.as_string())) others.insert(name.as_string());
    }
    return others;
  };
  const std::set<std::string> none;
  CHECK(
      unexpected("tags",
                 "html head meta title style body header main section h1 h2 h3 p div span small a b i ul li "
                 "table thead tbody tr th td svg line path rect text") == none);
  CHECK(unexpected("attributes",
                   "lang charset name content http-equiv id class style title href role aria-label viewBox "
                   "x y x1 x2 y1 y2 d width height transform text-anchor") == none);
  CHECK(unexpected("links", "#waiting") == none);
  CHECK(page["loaded"].items().empty());
  CHECK_THAT(page["styles"].as_string(), !ContainsSubstring("url(") && !ContainsSubstring("@import"));
  CHECK(page["policy"].as_string().starts_with("default-src 'none';"));
  CHECK_FALSE(page["overflows"].as_bool());
}

}  // namespace muster::testing
