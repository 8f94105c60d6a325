// A TLS client that sends exactly the bytes that it is given.
#pragma once

#include <csignal>
#include <cstdint>
#include <format>
#include <memory>
#include <stdexcept>
#include <string>

#include <openssl/ssl.h>

namespace muster::launcher {

class RawClient {
 public:
  // Opens the TCP connection only.
  explicit RawClient(std::uint16_t port, const std::string& host = "127.0.0.1")
      : socket_(BIO_new_connect(std::format("{}:{}", host, port).c_str()), BIO_free) {
    std::signal(SIGPIPE, SIG_IGN);
    if (BIO_do_connect(socket_.get()) != 1)
      throw std::runtime_error(std::format("cannot connect to port {}", port));
  }

  bool handshake(const std::string& trusted_file = "") {
    const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_client_method()),
                                                               SSL_CTX_free);
    if (!trusted_file.empty()) {
      if (SSL_CTX_load_verify_file(context.get(), trusted_file.c_str()) != 1)
        throw std::runtime_error("cannot read " + trusted_file);
      SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
    }
    tls_.reset(SSL_new(context.get()));
    BIO_up_ref(socket_.get());
    SSL_set_bio(tls_.get(), socket_.get(), socket_.get());
    return SSL_connect(tls_.get()) == 1;
  }

  // If the server has hung up, there is no reply to read.
  RawClient& send(const std::string& bytes) {
    if (tls_ || handshake()) SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()));
    return *this;
  }

  // Blocks until the server closes the connection.
  std::string read_to_end() {
    std::string text;
    for (char piece[4096];;) {
      const int size =
          tls_ ? SSL_read(tls_.get(), piece, sizeof piece) : BIO_read(socket_.get(), piece, sizeof piece);
      if (size <= 0) return text;
      text.append(piece, size);
    }
  }

 private:
  std::unique_ptr<BIO, int (*)(BIO*)> socket_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_{nullptr, SSL_free};
};

}  // namespace muster::launcher
