// Gives a TLS server its identity: a certificate from files, or one that it signs itself.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <openssl/types.h>

namespace muster {

// Loads a PEM certificate chain and its unencrypted PEM key. An error names the file at fault.
absl::Status use_certificate_files(SSL_CTX* context, const std::string& certificate_file,
                                   const std::string& key_file);

// Makes a P-256 key and a certificate for localhost. Neither leaves memory.
absl::Status use_self_signed_certificate(SSL_CTX* context);

struct PublicCertificate {
  std::string pem;
  absl::Time expires;
  std::shared_ptr<X509> parsed;

  // `host` is a DNS name or an IP address.
  bool names(const std::string& host) const;
  bool operator==(const PublicCertificate& other) const { return pem == other.pem; }
};

// In order, as far as the text can be read.
std::vector<PublicCertificate> read_certificates(std::string_view pem);

struct TlsIdentity {
  PublicCertificate certificate;
  std::shared_ptr<EVP_PKEY> key;
};

bool is_ip_address(const std::string& host);

// Makes a P-256 key and a self-signed certificate for `host`, which can vouch for no other certificate.
absl::StatusOr<TlsIdentity> make_identity(const std::string& host, absl::Time now, absl::Duration lifetime);

// Replaces the context's certificate for one handshake.
bool present_identity(SSL* connection, const TlsIdentity& identity);

}  // namespace muster
