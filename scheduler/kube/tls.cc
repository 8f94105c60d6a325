#include "scheduler/kube/tls.h"

#include <array>
#include <cstdlib>
#include <vector>

#include <absl/strings/str_cat.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

namespace muster::kube {
namespace {

template <class T, auto kFree>
using Owned = std::unique_ptr<T, decltype([](T* object) { kFree(object); })>;
using Certificate = Owned<X509, X509_free>;
using Reader = Owned<BIO, BIO_free>;

Reader reader_of(const std::string& pem) {
  return Reader(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
}

// Without this, OpenSSL would ask for an encrypted key's password at the terminal.
int no_password(char*, int, int, void*) { return -1; }

std::vector<Certificate> certificates_in(const std::string& pem) {
  const Reader reader = reader_of(pem);
  std::vector<Certificate> certificates;
  while (X509* certificate = PEM_read_bio_X509(reader.get(), nullptr, no_password, nullptr)) {
    certificates.emplace_back(certificate);
  }
  return certificates;
}

// OpenSSL's own default is a path on the machine that built it.
absl::Status trust_system_bundle(SSL_CTX* context) {
  constexpr std::array kBundles = {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                                   "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
  if (const char* chosen = std::getenv("SSL_CERT_FILE"); chosen != nullptr && *chosen != '\0') {
    if (SSL_CTX_load_verify_file(context, chosen) == 1) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("SSL_CERT_FILE: ", chosen, " holds no PEM certificate"));
  }
  for (const char* bundle : kBundles) {
    if (SSL_CTX_load_verify_file(context, bundle) == 1) return absl::OkStatus();
  }
  return absl::NotFoundError("the cluster has no certificate-authority, and this system has no CA bundle");
}

absl::Status trust(SSL_CTX* context, const ConnectionSettings& settings) {
  if (settings.insecure_skip_tls_verify) return absl::OkStatus();
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  // As in kubectl, the authority may be an intermediate, or the server's own certificate.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  if (settings.certificate_authority.empty()) return trust_system_bundle(context);
  const std::vector<Certificate> authorities = certificates_in(settings.certificate_authority);
  if (authorities.empty())
    return absl::InvalidArgumentError("the certificate authority holds no PEM certificate");
  for (const Certificate& authority : authorities) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get());
  }
  return absl::OkStatus();
}

absl::Status present(SSL_CTX* context, const std::string& certificate, const std::string& key) {
  if (certificate.empty() && key.empty()) return absl::OkStatus();
  const std::vector<Certificate> chain = certificates_in(certificate);
  if (chain.empty()) return absl::InvalidArgumentError("the client certificate holds no PEM certificate");
  const Owned<EVP_PKEY, EVP_PKEY_free> private_key(
      PEM_read_bio_PrivateKey(reader_of(key).get(), nullptr, no_password, nullptr));
  if (!private_key) return absl::InvalidArgumentError("the client key holds no unencrypted PEM private key");
  if (X509_check_private_key(chain.front().get(), private_key.get()) != 1) {
    return absl::InvalidArgumentError("the client key does not belong to the client certificate");
  }
  bool accepted = SSL_CTX_use_certificate(context, chain.front().get()) == 1 &&
                  SSL_CTX_use_PrivateKey(context, private_key.get()) == 1;
  for (size_t i = 1; accepted && i < chain.size(); ++i) {
    accepted = SSL_CTX_add1_chain_cert(context, chain[i].get()) == 1;
  }
  if (accepted) return absl::OkStatus();
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  return absl::InvalidArgumentError(
      absl::StrCat("the client certificate cannot be used: ", absl::NullSafeStringView(reason)));
}

}  // namespace

absl::StatusOr<TlsContext> make_tls_context(const ConnectionSettings& settings,
                                            const std::string& certificate, const std::string& key) {
  TlsContext context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (!context) return absl::InternalError("OpenSSL cannot start");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  absl::Status status = trust(context.get(), settings);
  status.Update(present(context.get(), certificate, key));
  ERR_clear_error();  // Or a later connection on this thread would find them.
  if (!status.ok()) return status;
  return context;
}

}  // namespace muster::kube
