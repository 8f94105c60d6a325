#include "scheduler/server/certificate.h"

#include <memory>
#include <system_error>

#include <absl/strings/str_cat.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

namespace muster {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// OpenSSL queues the root cause first.
std::string take_openssl_error() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason ? reason : "unknown error";
}

bool add_extension(X509* certificate, int id, const char* value) {
  const Owned<X509_EXTENSION> extension(X509V3_EXT_conf_nid(nullptr, nullptr, id, value),
                                        X509_EXTENSION_free);
  return extension && X509_add_ext(certificate, extension.get(), -1);
}

bool set_random_serial(X509* certificate) {
  const Owned<BIGNUM> serial(BN_new(), BN_free);
  return serial && BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
         BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate));
}

bool describe(X509* certificate) {
  constexpr long kHour = 3600;
  constexpr int kLifetimeDays = 3650;  // Nothing renews it, so it must outlast the process.
  X509_NAME* name = X509_get_subject_name(certificate);
  const auto* common_name = reinterpret_cast<const unsigned char*>("muster");
  return X509_set_version(certificate, X509_VERSION_3) && set_random_serial(certificate) &&
         X509_gmtime_adj(X509_getm_notBefore(certificate), -kHour) &&
         X509_time_adj_ex(X509_getm_notAfter(certificate), kLifetimeDays, 0, nullptr) &&
         X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, common_name, -1, -1, 0) &&
         X509_set_issuer_name(certificate, name) &&
         add_extension(certificate, NID_subject_alt_name, "DNS:localhost,IP:127.0.0.1,IP:::1") &&
         add_extension(certificate, NID_ext_key_usage, "serverAuth");
}

}  // namespace

absl::Status use_certificate_files(SSL_CTX* context, const std::string& certificate_file,
                                   const std::string& key_file) {
  // Without this, an encrypted key makes OpenSSL prompt on the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  if (!SSL_CTX_use_PrivateKey_file(context, key_file.c_str(), SSL_FILETYPE_PEM)) {
    return absl::InvalidArgumentError(
        absl::StrCat(key_file, ": cannot read an unencrypted PEM private key: ", take_openssl_error()));
  }
  if (!SSL_CTX_use_certificate_chain_file(context, certificate_file.c_str())) {
    return absl::InvalidArgumentError(
        absl::StrCat(certificate_file, ": cannot read a PEM certificate: ", take_openssl_error()));
  }
  if (!SSL_CTX_check_private_key(context)) {
    ERR_clear_error();
    return absl::InvalidArgumentError(absl::StrCat(key_file, " is not the key of ", certificate_file));
  }
  return absl::OkStatus();
}

absl::Status use_self_signed_certificate(SSL_CTX* context) {
  const Owned<EVP_PKEY> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const Owned<X509> certificate(X509_new(), X509_free);
  if (key && certificate && describe(certificate.get()) && X509_set_pubkey(certificate.get(), key.get()) &&
      X509_sign(certificate.get(), key.get(), EVP_sha256()) &&
      SSL_CTX_use_certificate(context, certificate.get()) && SSL_CTX_use_PrivateKey(context, key.get())) {
    return absl::OkStatus();
  }
  return absl::InternalError(absl::StrCat("cannot make a self-signed certificate: ", take_openssl_error()));
}

}  // namespace muster
