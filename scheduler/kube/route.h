// Where connections go: the server's URL, and the proxy on the way, if any.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace muster::kube {

struct Url {
  bool secure = true;
  std::string host;  // Without the brackets of an IPv6 address.
  uint16_t port = 0;
  std::string path;      // Escaped, with no final slash.
  std::string userinfo;  // "user:password", unescaped.

  std::string host_and_port() const;
};

struct Route {
  Url server;
  std::optional<Url> proxy;
  std::string certificate_name;  // The name or IP address that the server's certificate must hold.
};

// Errors never quote the URL, which may hold a password.
absl::StatusOr<Url> parse_server_url(std::string_view text);
absl::StatusOr<Url> parse_proxy_url(std::string_view text);

// The proxy that HTTPS_PROXY or HTTP_PROXY names for `server`. Empty for loopback, and for a server
// that NO_PROXY covers by name, domain, address or CIDR block.
std::string proxy_from_environment(const Url& server, const std::map<std::string, std::string>& variables);

bool is_ip_address(const std::string& host);

}  // namespace muster::kube
