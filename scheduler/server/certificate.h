// Gives a TLS server its identity: a certificate from files, or one that it signs itself.
#pragma once

#include <string>

#include <absl/status/status.h>
#include <openssl/types.h>

namespace muster {

// Loads a PEM certificate chain and its unencrypted PEM key. An error names the file at fault.
absl::Status use_certificate_files(SSL_CTX* context, const std::string& certificate_file,
                                   const std::string& key_file);

// Makes a P-256 key and a certificate for localhost. Neither leaves memory.
absl::Status use_self_signed_certificate(SSL_CTX* context);

}  // namespace muster
