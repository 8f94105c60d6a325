// How to reach a service other than the API server: an extender or Prometheus.
#pragma once

#include <string>

#include "config/field.h"
#include "config/schema.h"

namespace muster {

struct PeerAddress {
  std::string url;
  bool insecure = false;
  std::string server_name;
  // Of each pair the first is PEM, and wins over the file.
  std::string ca, ca_file;
  std::string certificate, certificate_file;
  std::string key, key_file;
  std::string token_file;

  bool operator==(const PeerAddress&) const = default;
};

Schema peer_url_schema();
// With kube-scheduler's field names.
Schema tls_schema();
PeerAddress read_peer(const Field& url, const Field& tls);

}  // namespace muster
