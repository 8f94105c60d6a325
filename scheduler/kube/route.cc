#include "scheduler/kube/route.h"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arpa/inet.h>
#include <boost/url/parse.hpp>

namespace muster::kube {
namespace {

absl::StatusOr<Url> parse_url(std::string_view text, std::string_view default_scheme) {
  text = absl::StripAsciiWhitespace(text);
  const std::string whole =
      text.contains("://") ? std::string(text) : absl::StrCat(default_scheme, "://", text);
  const auto parsed = boost::urls::parse_uri(whole);
  if (!parsed || parsed->encoded_host().empty()) return absl::InvalidArgumentError("not a valid URL");
  if (parsed->has_query() || parsed->has_fragment()) {
    return absl::InvalidArgumentError("the URL cannot have a query or a fragment");
  }
  Url url{.secure = parsed->scheme_id() == boost::urls::scheme::https,
          .host = absl::AsciiStrToLower(parsed->host_address()),
          .path = std::string(parsed->encoded_path()),
          .userinfo = parsed->userinfo()};
  if (!url.secure && parsed->scheme_id() != boost::urls::scheme::http) {
    return absl::InvalidArgumentError(
        absl::StrCat("the scheme ", std::string(parsed->scheme()), " is not supported"));
  }
  if (!std::ranges::all_of(url.host, absl::ascii_isgraph))
    return absl::InvalidArgumentError("not a valid URL");
  url.port = parsed->has_port() ? parsed->port_number() : (url.secure ? 443 : 80);
  if (url.port == 0) return absl::InvalidArgumentError("the port must be from 1 to 65535");
  while (url.path.ends_with('/')) url.path.pop_back();
  return url;
}

// 4 or 16 bytes, or none if `host` is a name.
std::string address_bytes(const std::string& host) {
  std::array<char, 16> bytes{};
  if (inet_pton(AF_INET, host.c_str(), bytes.data()) == 1) return {bytes.data(), 4};
  if (inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1) return {bytes.data(), 16};
  return {};
}

// A bare address is a block of one.
bool in_block(const std::string& host, std::string_view cidr) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(cidr, '/');
  const std::string address = address_bytes(host);
  const std::string block = address_bytes(parts.first);
  size_t bits = 8 * block.size();
  if (!parts.second.empty() && !absl::SimpleAtoi(parts.second, &bits)) return false;
  if (block.empty() || address.size() != block.size() || bits > 8 * block.size()) return false;
  for (size_t bit = 0; bit < bits; ++bit) {
    if (((address[bit / 8] ^ block[bit / 8]) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return true;
}

bool covers(std::string_view entry, const Url& server) {
  if (entry == "*" || in_block(server.host, entry)) return true;
  absl::ConsumeSuffix(&entry, absl::StrCat(":", server.port));
  if (absl::ConsumePrefix(&entry, "[")) absl::ConsumeSuffix(&entry, "]");
  if (is_ip_address(server.host)) return in_block(server.host, entry);
  if (entry.starts_with("*.")) entry.remove_prefix(1);
  if (entry.starts_with('.')) return server.host.ends_with(entry);
  return !entry.empty() && (server.host == entry || server.host.ends_with(absl::StrCat(".", entry)));
}

std::string in_either_case(const std::map<std::string, std::string>& variables, const std::string& name) {
  for (const std::string& spelling : {name, absl::AsciiStrToLower(name)}) {
    const auto found = variables.find(spelling);
    if (found != variables.end() && !found->second.empty()) return found->second;
  }
  return "";
}

}  // namespace

std::string Url::host_and_port() const {
  return host.contains(':') ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

absl::StatusOr<Url> parse_server_url(std::string_view text) {
  absl::StatusOr<Url> url = parse_url(text, "https");
  if (url.ok() && !url->userinfo.empty()) {
    return absl::InvalidArgumentError("basic authentication is not supported; take the user out of the URL");
  }
  return url;
}

absl::StatusOr<Url> parse_proxy_url(std::string_view text) {
  absl::StatusOr<Url> url = parse_url(text, "http");
  if (url.ok() && !url->secure) return url;
  return absl::InvalidArgumentError(
      absl::StrCat(url.ok() ? "the scheme https is not supported" : url.status().message(),
                   "; a proxy must be http://HOST:PORT"));
}

std::string proxy_from_environment(const Url& server, const std::map<std::string, std::string>& variables) {
  const std::string exceptions =
      "localhost,127.0.0.0/8,::1," + absl::AsciiStrToLower(in_either_case(variables, "NO_PROXY"));
  for (const std::string_view entry : absl::StrSplit(exceptions, ',')) {
    if (covers(absl::StripAsciiWhitespace(entry), server)) return "";
  }
  return in_either_case(variables, server.secure ? "HTTPS_PROXY" : "HTTP_PROXY");
}

bool is_ip_address(const std::string& host) { return !address_bytes(host).empty(); }

}  // namespace muster::kube
