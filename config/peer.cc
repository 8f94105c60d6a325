#include "config/peer.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>

namespace muster {
namespace {

// No error shows the value, which may be a key.
std::string read_base64(const Field& field) {
  std::string bytes;
  if (!absl::Base64Unescape(field.text().value_or(""), &bytes)) field.fail("must be base64");
  return bytes;
}

// Nor the URL, which may hold a password.
std::string read_url(const Field& field) {
  std::string_view url = field.required().text().value_or("");
  const bool has_scheme =
      absl::StartsWithIgnoreCase(url, "http://") || absl::StartsWithIgnoreCase(url, "https://");
  while (url.ends_with('/')) url.remove_suffix(1);
  if (!has_scheme || !url.contains("//") || !std::ranges::all_of(url, absl::ascii_isgraph)) {
    field.fail("must be a URL that begins with http:// or https://");
  } else if (url.find_first_of("@?#") != std::string_view::npos) {
    field.fail("may have no user, query or fragment");
  }
  return std::string(url);
}

}  // namespace

Schema peer_url_schema() { return Schema::text(2048, "^https?://[^@?# ]+$"); }

Schema tls_schema() {
  constexpr int64_t kLongestPath = 4096;
  constexpr int64_t kLongestData = 1 << 16;
  return Schema::object({Schema::boolean().as("insecure"), Schema::text(253).as("serverName"),
                         Schema::text(kLongestPath).as("caFile"), Schema::text(kLongestPath).as("certFile"),
                         Schema::text(kLongestPath).as("keyFile"), Schema::text(kLongestData).as("caData"),
                         Schema::text(kLongestData).as("certData"),
                         Schema::text(kLongestData).as("keyData")});
}

PeerAddress read_peer(const Field& url, const Field& tls) {
  allow_only(tls, tls_schema());
  auto text = [&](std::string_view key) { return std::string(tls[key].text().value_or("")); };
  PeerAddress peer{.url = read_url(url),
                   .insecure = tls["insecure"].boolean().value_or(false),
                   .server_name = text("serverName"),
                   .ca = read_base64(tls["caData"]),
                   .ca_file = text("caFile"),
                   .certificate = read_base64(tls["certData"]),
                   .certificate_file = text("certFile"),
                   .key = read_base64(tls["keyData"]),
                   .key_file = text("keyFile")};
  if ((peer.certificate + peer.certificate_file).empty() != (peer.key + peer.key_file).empty())
    tls.fail("a client certificate and its key go together");
  if (peer.insecure && !(peer.ca + peer.ca_file).empty())
    tls["insecure"].fail("would leave the CA unused; keep one of the two");
  return peer;
}

}  // namespace muster
