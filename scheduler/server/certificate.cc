#include "scheduler/server/certificate.h"

#include <memory>
#include <random>
#include <system_error>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <openssl/err.h>
#include <openssl/pem.h>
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

// Without this, an encrypted block makes OpenSSL prompt on the terminal.
int refuse_password(char*, int, int, void*) { return -1; }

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

bool describe(X509* certificate, const std::string& subject, const std::string& hosts, absl::Time now,
              absl::Duration lifetime) {
  constexpr absl::Duration kClockSkew = absl::Hours(1);
  X509_NAME* name = X509_get_subject_name(certificate);
  const auto* common_name = reinterpret_cast<const unsigned char*>(subject.c_str());
  return X509_set_version(certificate, X509_VERSION_3) && set_random_serial(certificate) &&
         ASN1_TIME_set(X509_getm_notBefore(certificate), absl::ToTimeT(now - kClockSkew)) &&
         ASN1_TIME_set(X509_getm_notAfter(certificate), absl::ToTimeT(now + lifetime)) &&
         X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, common_name, -1, -1, 0) &&
         X509_set_issuer_name(certificate, name) &&
         add_extension(certificate, NID_subject_alt_name, hosts.c_str()) &&
         add_extension(certificate, NID_basic_constraints, "critical,CA:FALSE") &&
         add_extension(certificate, NID_ext_key_usage, "serverAuth");
}

PublicCertificate public_certificate(std::shared_ptr<X509> certificate) {
  const Owned<BIO> writer(BIO_new(BIO_s_mem()), BIO_vfree);
  PEM_write_bio_X509(writer.get(), certificate.get());
  char* text = nullptr;
  const long size = BIO_get_mem_data(writer.get(), &text);
  std::tm expiry{};
  ASN1_TIME_to_tm(X509_get0_notAfter(certificate.get()), &expiry);
  return {std::string(text, size), absl::FromTM(expiry, absl::UTCTimeZone()), std::move(certificate)};
}

absl::Status self_signing_error() {
  return absl::InternalError(absl::StrCat("cannot make a self-signed certificate: ", take_openssl_error()));
}

absl::StatusOr<TlsIdentity> self_signed(const std::string& subject, const std::string& hosts, absl::Time now,
                                        absl::Duration lifetime) {
  const std::shared_ptr<EVP_PKEY> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const std::shared_ptr<X509> certificate(X509_new(), X509_free);
  if (key && certificate && describe(certificate.get(), subject, hosts, now, lifetime) &&
      X509_set_pubkey(certificate.get(), key.get()) &&
      X509_sign(certificate.get(), key.get(), EVP_sha256())) {
    return TlsIdentity{public_certificate(certificate), key};
  }
  return self_signing_error();
}

}  // namespace

absl::Status use_certificate_files(SSL_CTX* context, const std::string& certificate_file,
                                   const std::string& key_file) {
  SSL_CTX_set_default_passwd_cb(context, refuse_password);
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
  constexpr absl::Duration kLifetime = absl::Hours(24 * 3650);  // Nothing renews it.
  const absl::StatusOr<TlsIdentity> identity =
      self_signed("muster", "DNS:localhost,IP:127.0.0.1,IP:::1", absl::Now(), kLifetime);
  if (!identity.ok()) return identity.status();
  const bool used = SSL_CTX_use_certificate(context, identity->certificate.parsed.get()) &&
                    SSL_CTX_use_PrivateKey(context, identity->key.get());
  return used ? absl::OkStatus() : self_signing_error();
}

bool PublicCertificate::names(const std::string& host) const {
  if (is_ip_address(host)) return X509_check_ip_asc(parsed.get(), host.c_str(), 0) == 1;
  // As the API server judges it.
  constexpr unsigned kFlags = X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS;
  return X509_check_host(parsed.get(), host.data(), host.size(), kFlags, nullptr) == 1;
}

std::vector<PublicCertificate> read_certificates(std::string_view pem) {
  std::vector<PublicCertificate> certificates;
  if (pem.empty()) return certificates;
  const Owned<BIO> reader(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_vfree);
  while (X509* certificate = PEM_read_bio_X509(reader.get(), nullptr, refuse_password, nullptr)) {
    certificates.push_back(public_certificate({certificate, X509_free}));
  }
  ERR_clear_error();  // Or a later connection on this thread would find the end of the text there.
  return certificates;
}

bool is_ip_address(const std::string& host) {
  return Owned<ASN1_OCTET_STRING>(a2i_IPADDRESS(host.c_str()), ASN1_OCTET_STRING_free) != nullptr;
}

absl::StatusOr<TlsIdentity> make_identity(const std::string& host, absl::Time now, absl::Duration lifetime) {
  // Verifiers look a certificate up by its subject, so those in one bundle should differ in it.
  return self_signed(absl::StrCat("muster-", absl::Hex(std::random_device()())),
                     absl::StrCat(is_ip_address(host) ? "IP:" : "DNS:", host), now, lifetime);
}

bool present_identity(SSL* connection, const TlsIdentity& identity) {
  SSL_certs_clear(connection);
  return SSL_use_certificate(connection, identity.certificate.parsed.get()) &&
         SSL_use_PrivateKey(connection, identity.key.get());
}

}  // namespace muster
