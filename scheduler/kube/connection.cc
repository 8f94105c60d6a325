#include "scheduler/kube/connection.h"

#include <array>
#include <deque>
#include <optional>
#include <utility>

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/x509v3.h>
#include <poll.h>

namespace muster::kube {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Text = boost::beast::string_view;

constexpr absl::Duration kConnectTimeout = absl::Seconds(4);  // For each address.
constexpr absl::Duration kHandshakeTimeout = absl::Seconds(10);
constexpr size_t kMaxHeaderBytes = size_t{64} << 10;
constexpr size_t kMaxBodyBytes = size_t{1} << 30;

// A watch can be quiet for minutes, so only the kernel can tell that its peer is gone: a probe finds a
// rebooted host in seconds, and 20 s with no acknowledgement ends the connection.
void tune(int socket) {
  const auto set = [&](int level, int option, int value) {
    setsockopt(socket, level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 3);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 3);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, 20'000);
  fcntl(socket, F_SETFD, FD_CLOEXEC);
}

// Gathers a Response from bytes that are cut anywhere.
class ReplyParser final : public http::basic_parser<false> {
 public:
  ReplyParser() {
    eager(true);
    header_limit(kMaxHeaderBytes);
    body_limit(boost::none);  // It would count all of a stream.
  }

  // Removes from `input` what it has parsed.
  error_code consume(std::string& input) {
    error_code error;
    while (!input.empty() && !is_done() && !error) input.erase(0, put(asio::buffer(input), error));
    if (response.body.size() + input.size() > kMaxBodyBytes) return http::error::body_limit;
    return error == http::error::need_more ? error_code() : error;
  }

  Response response;

 private:
  void on_response_impl(int status, Text, int, error_code&) override { response.status = status; }
  void on_field_impl(http::field name, Text, Text value, error_code&) override {
    if (name == http::field::content_type) response.content_type = value;
    if (uint32_t seconds = 0; name == http::field::retry_after && absl::SimpleAtoi(value, &seconds)) {
      response.retry_after = absl::Seconds(seconds);
    }
  }
  size_t on_body_impl(Text bytes, error_code&) override {
    response.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  size_t on_chunk_body_impl(uint64_t, Text bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }

  // Beast demands these, and they hold nothing that a Response keeps.
  void on_request_impl(http::verb, Text, Text, int, error_code&) override {}
  void on_trailer_field_impl(http::field, Text, Text, error_code&) override {}
  void on_header_impl(error_code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(uint64_t, Text, error_code&) override {}
  void on_finish_impl(error_code&) override {}
};

}  // namespace

// Asio's pending operations share it, so it outlives its Connection until they have drained.
class Connection::Socket : public std::enable_shared_from_this<Socket> {
 public:
  Socket(EventLoop& loop, Route route, TlsContext tls, OnOpen on_open)
      : loop_(loop),
        route_(std::move(route)),
        tls_(std::move(tls)),
        resolver_(loop.context()),
        tcp_(loop.context()),
        on_open_(std::move(on_open)) {}

  void resolve() {
    const Url& peer = route_.proxy ? *route_.proxy : route_.server;
    if (is_ip_address(peer.host)) {  // The resolver's one thread would be a queue.
      addresses_.emplace_back(asio::ip::make_address(peer.host), peer.port);
      return connect();
    }
    resolver_.async_resolve(
        peer.host, std::to_string(peer.port),
        [self = shared_from_this()](error_code error, const tcp::resolver::results_type& found) {
          if (self->closed_) return;
          if (error) return self->fail(error.message());
          self->addresses_.assign(found.begin(), found.end());
          self->connect();
        });
  }

  void exchange(std::string request, OnData on_data, OnResponse on_end) {
    on_data_ = std::move(on_data);
    on_end_ = std::move(on_end);
    reply_started_ = false;
    parser_.emplace();
    write(std::move(request));
  }

  void close() {
    closed_ = true;
    timer_.reset();
    resolver_.cancel();
    close_tcp();
    on_open_ = nullptr;
    on_data_ = nullptr;
    on_end_ = nullptr;
  }

  bool reusable() {
    if (closed_ || writing_ || parser_) return false;
    pollfd hangup{.fd = tcp_.native_handle(), .events = POLLRDHUP};  // The loop may not have seen it yet.
    return poll(&hangup, 1, 0) == 0;
  }

  bool reply_started() const { return reply_started_; }
  const TlsContext& tls() const { return tls_; }

 private:
  // One handler type for every operation, so that Asio's templates are built once.
  struct Then {
    std::shared_ptr<Socket> self;
    void (Socket::*step)(error_code, size_t);

    void operator()(error_code error, size_t size = 0) const {
      if (!self->closed_) (*self.*step)(error, size);
    }
  };
  Then then(void (Socket::*step)(error_code, size_t)) { return {shared_from_this(), step}; }

  void close_tcp() {
    error_code ignored;
    ignored = tcp_.close(ignored);
  }

  void connect() {
    tcp_.async_connect(addresses_.front(), then(&Socket::on_connected));
    addresses_.pop_front();
    timer_ = loop_.after(kConnectTimeout, [this] { close_tcp(); });
  }

  void on_connected(error_code error, size_t) {
    if (error == asio::error::operation_aborted || (!error && !tcp_.is_open()))
      error = asio::error::timed_out;
    if (error) {
      close_tcp();
      return addresses_.empty() ? fail(error.message()) : connect();
    }
    tune(tcp_.native_handle());
    timer_ = loop_.after(kHandshakeTimeout, [this] { shared_from_this()->fail("the handshake timed out"); });
    route_.proxy ? request_tunnel() : shake_hands();
  }

  void request_tunnel() {
    const std::string target = route_.server.host_and_port();
    std::string request =
        absl::StrCat("CONNECT ", target, " HTTP/1.1\r\nHost: ", target, "\r\nUser-Agent: muster\r\n");
    if (const std::string& user = route_.proxy->userinfo; !user.empty()) {
      absl::StrAppend(&request, "Proxy-Authorization: Basic ",
                      absl::Base64Escape(user.contains(':') ? user : user + ":"), "\r\n");
    }
    parser_.emplace();
    parser_->skip(true);  // The reply to a CONNECT has no body.
    write(request + "\r\n");
    read(&Socket::on_tunnel_bytes);
  }

  void on_tunnel_bytes(error_code error, size_t size) {
    input_.append(block_.data(), size);
    if (!error) error = parser_->consume(input_);
    if (error) return fail(error.message());
    if (!parser_->is_done()) return read(&Socket::on_tunnel_bytes);
    if (!parser_->response.ok())
      return fail(absl::StrCat("the proxy answered HTTP ", parser_->response.status));
    // Bytes left here would later pass for the server's, though TLS never covered them.
    if (!input_.empty()) return fail("the proxy sent more than its reply");
    parser_.reset();
    shake_hands();
  }

  void shake_hands() {
    if (!tls_) return on_handshake({}, 0);
    SSL* session = SSL_new(tls_.get());
    if (session == nullptr) return fail("OpenSSL cannot start a session");
    stream_.emplace(tcp_, session);
    const char* name = route_.certificate_name.c_str();
    SSL_set_hostflags(session, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    const bool named =
        is_ip_address(route_.certificate_name)
            ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), name) == 1
            : SSL_set1_host(session, name) == 1 && SSL_set_tlsext_host_name(session, name) == 1;
    if (!named) return fail("the TLS server name is not valid");
    stream_->async_handshake(asio::ssl::stream_base::client, then(&Socket::on_handshake));
  }

  void on_handshake(error_code error, size_t) {
    if (error) {
      SSL* session = stream_->native_handle();
      const long verdict = SSL_get_verify_result(session);
      if (verdict == X509_V_OK || SSL_get_verify_mode(session) == SSL_VERIFY_NONE) {
        return fail("TLS handshake: " + error.message());
      }
      return fail(absl::StrCat("its certificate is not trusted for ", route_.certificate_name, ": ",
                               X509_verify_cert_error_string(verdict)));
    }
    timer_.reset();
    read(&Socket::on_bytes);
    std::exchange(on_open_, nullptr)(absl::OkStatus());
  }

  void write(std::string bytes) {
    writing_ = true;
    output_ = std::move(bytes);
    if (stream_) return asio::async_write(*stream_, asio::buffer(output_), then(&Socket::on_written));
    asio::async_write(tcp_, asio::buffer(output_), then(&Socket::on_written));
  }

  // A failed write is left for the read to report: the server may have answered before closing.
  void on_written(error_code error, size_t) { writing_ = error.failed(); }

  void read(void (Socket::*step)(error_code, size_t)) {
    if (stream_) return stream_->async_read_some(asio::buffer(block_), then(step));
    tcp_.async_read_some(asio::buffer(block_), then(step));
  }

  void on_bytes(error_code error, size_t size) {
    if (!parser_) return close();  // An idle connection has nothing to say but goodbye.
    reply_started_ = reply_started_ || size > 0;
    input_.append(block_.data(), size);
    const bool ended = error == asio::error::eof;
    if (ended && parser_->is_header_done()) parser_->put_eof(error);
    if (!error) error = parse_reply();
    if (on_data_ && parser_->response.ok() && !parser_->response.body.empty()) {
      OnData on_data = std::exchange(on_data_, nullptr);
      on_data(std::exchange(parser_->response.body, {}));
      if (closed_) return;
      on_data_ = std::move(on_data);
    }
    if (error) return fail(error.message());
    if (!parser_->is_done()) return read(&Socket::on_bytes);

    Response response = std::move(parser_->response);
    OnResponse on_end = std::exchange(on_end_, nullptr);
    on_data_ = nullptr;
    const bool keep = !ended && parser_->keep_alive() && input_.empty();
    parser_.reset();
    keep ? read(&Socket::on_bytes) : close();
    on_end(std::move(response));
  }

  // Skips interim replies, such as 103 Early Hints.
  error_code parse_reply() {
    error_code error = parser_->consume(input_);
    while (!error && parser_->is_done() && parser_->response.status < 200) {
      error = parser_.emplace().consume(input_);
    }
    return error;
  }

  void fail(const std::string& why) {
    OnOpen on_open = std::exchange(on_open_, nullptr);
    OnResponse on_end = std::exchange(on_end_, nullptr);
    close();
    const std::string peer = route_.server.host_and_port() +
                             (route_.proxy ? " through the proxy " + route_.proxy->host_and_port() : "");
    if (on_open) on_open(absl::UnavailableError(absl::StrCat("cannot connect to ", peer, ": ", why)));
    if (on_end) on_end(absl::UnknownError(absl::StrCat("lost the connection to ", peer, ": ", why)));
  }

  EventLoop& loop_;
  const Route route_;
  const TlsContext tls_;
  tcp::resolver resolver_;
  std::deque<tcp::endpoint> addresses_;  // Those not tried yet.
  tcp::socket tcp_;
  std::optional<asio::ssl::stream<tcp::socket&>> stream_;
  Handle timer_;

  std::string output_;
  std::array<char, 16384> block_{};
  std::string input_;                  // Read, and not yet parsed.
  std::optional<ReplyParser> parser_;  // Present while a reply is due.
  bool writing_ = false;
  bool reply_started_ = false;
  bool closed_ = false;

  OnOpen on_open_;
  OnData on_data_;
  OnResponse on_end_;
};

Connection::Connection(EventLoop& loop, const Route& route, TlsContext tls, OnOpen on_open)
    : socket_(std::make_shared<Socket>(loop, route, std::move(tls), std::move(on_open))) {
  socket_->resolve();
}

Connection::~Connection() { socket_->close(); }

void Connection::exchange(std::string request, OnData on_data, OnResponse on_end) {
  socket_->exchange(std::move(request), std::move(on_data), std::move(on_end));
}

bool Connection::reply_started() const { return socket_->reply_started(); }
bool Connection::reusable() const { return socket_->reusable(); }
const TlsContext& Connection::tls() const { return socket_->tls(); }

}  // namespace muster::kube
