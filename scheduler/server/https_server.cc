#include "scheduler/server/https_server.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <ranges>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include <absl/log/log.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>

#include "scheduler/server/certificate.h"

namespace muster {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Tcp = asio::ip::tcp;
using ErrorCode = boost::system::error_code;

constexpr std::size_t kTlsRecordBytes = 16 << 10;

// The way into the server's thread. Replies share it, because they may outlive the server.
class Mailbox {
 public:
  explicit Mailbox(asio::io_context& io) : io_(&io) {}

  void post(std::function<void()> task) {
    const std::scoped_lock lock(mutex_);
    if (io_) asio::post(*io_, std::move(task));
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    io_ = nullptr;
  }

 private:
  std::mutex mutex_;
  asio::io_context* io_;
};

class Connection;

// What all connections of one server have in common.
struct Service {
  HttpsServer::Options options;
  HttpsServer::Handler handler;
  std::shared_ptr<Mailbox> mailbox;
  std::vector<std::shared_ptr<Connection>> connections;  // The oldest first.
};

int choose_identity(SSL* connection, void* service) {
  const char* host = SSL_get_servername(connection, TLSEXT_NAMETYPE_host_name);
  const std::shared_ptr<const TlsIdentity> identity =
      static_cast<const Service*>(service)->options.identity_for(absl::NullSafeStringView(host));
  return !identity || present_identity(connection, *identity) ? 1 : 0;
}

// One client. Each step has a deadline, and the connection lives as long as a step is pending.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Tcp::socket socket, asio::ssl::context& tls, const Service& service)
      : stream_(std::move(socket), tls), deadline_(stream_.get_executor()), service_(service) {}

  void start() {
    begin_step();
    stream_.async_handshake(asio::ssl::stream_base::server, [self = shared_from_this()](ErrorCode error) {
      error ? self->close() : self->read_request();
    });
  }

  void close() {
    awaiting_reply_ = false;
    bytes_in_transit_ = 0;
    deadline_.cancel();
    ErrorCode ignored;
    std::ignore = stream_.next_layer().close(ignored);
  }

  bool is_open() const { return stream_.next_layer().is_open(); }

  // The smallest goes first when the server is full: the longest quiet of those that are owed nothing.
  auto claim_to_stay() const { return std::pair(awaiting_reply_, deadline_.expiry()); }

 private:
  void begin_step() {
    deadline_.expires_after(service_.options.timeout);
    deadline_.async_wait([self = shared_from_this(), step = ++step_](ErrorCode error) {
      if (error || step != self->step_) return;
      self->awaiting_reply_ ? self->refuse(http::status::service_unavailable) : self->close();
    });
  }

  void read_request() {
    begin_step();
    parser_.emplace();
    parser_->header_limit(service_.options.max_header_bytes);
    parser_->body_limit(boost::none);  // The header decides it.
    http::async_read_header(stream_, input_, *parser_,
                            [self = shared_from_this()](ErrorCode error, std::size_t) {
                              error || self->parser_->is_done() ? self->on_request(error) : self->read_body();
                            });
  }

  std::pair<std::string, std::string> path_and_query() const {
    return absl::StrSplit(std::string_view(parser_->get().target()), absl::MaxSplits('?', 1));
  }

  void read_body() {
    const HttpsServer::Options& options = service_.options;
    const bool large = parser_->get().method() == http::verb::post && options.takes_large_body &&
                       options.takes_large_body(path_and_query().first);
    const std::uint64_t limit = large ? options.max_large_body_bytes : options.max_body_bytes;
    if (parser_->content_length().value_or(0) > limit) return on_request(http::error::body_limit);
    parser_->body_limit(limit);
    if (const std::uint64_t bytes = parser_->content_length().value_or(limit); bytes > options.max_body_bytes)
      make_room_for(bytes);
    input_.reserve(kTlsRecordBytes);  // Or the body comes in 512 bytes at a time.
    http::async_read(stream_, input_, *parser_,
                     [self = shared_from_this()](ErrorCode error, std::size_t) { self->on_request(error); });
  }

  void make_room_for(std::uint64_t bytes) {
    std::uint64_t total = bytes;
    for (const std::shared_ptr<Connection>& other : service_.connections | std::views::reverse) {
      total += other->bytes_in_transit_;
      if (other->bytes_in_transit_ > 0 && total > service_.options.max_bytes_in_transit) other->close();
    }
    bytes_in_transit_ = bytes;
  }

  void on_request(ErrorCode error) {
    bytes_in_transit_ = 0;
    if (!error && is_open()) return call_handler();
    std::string().swap(parser_->get().body());  // A closed connection can linger.
    if (!is_open()) return;
    if (error == http::error::header_limit) return refuse(http::status::request_header_fields_too_large);
    if (error == http::error::body_limit) return refuse(http::status::payload_too_large);
    const bool malformed = error.category() == make_error_code(http::error::bad_method).category() &&
                           error != http::error::end_of_stream;
    malformed ? refuse(http::status::bad_request) : close();
  }

  void call_handler() {
    begin_step();
    awaiting_reply_ = true;
    auto& message = parser_->get();
    HttpsServer::Request request{.method = message.method_string(),
                                 .authorization = message[http::field::authorization],
                                 .body = std::move(message.body())};
    ErrorCode ignored;
    request.client = stream_.next_layer().remote_endpoint(ignored).address().to_string();
    std::tie(request.path, request.query) = path_and_query();
    for (const auto& field : message)
      request.headers.emplace(absl::AsciiStrToLower(std::string_view(field.name_string())), field.value());
    try {
      service_.handler(request, make_reply());
    } catch (const std::exception& error) {
      LOG(ERROR) << "Cannot answer " << absl::CHexEscape(request.path) << ": " << error.what();
      refuse(http::status::internal_server_error);
    }
  }

  HttpsServer::Reply make_reply() {
    return [mailbox = service_.mailbox, connection = weak_from_this(), step = step_](
               int status, std::string content_type, std::string body) {
      mailbox->post([=, content_type = std::move(content_type), body = std::move(body)] {
        const std::shared_ptr<Connection> self = connection.lock();
        if (!self || !self->awaiting_reply_ || self->step_ != step) return;
        const auto& request = self->parser_->get();
        // A client does not repeat a POST that meets a connection just closed for being idle.
        const bool reusable = request.version() == 11 && request.method() != http::verb::post;
        self->send(status, content_type, body, reusable && request.keep_alive());
      });
    };
  }

  void refuse(http::status status) {
    send(static_cast<int>(status), "text/plain", std::string(http::obsolete_reason(status)) + "\n", false);
  }

  void send(int status, std::string_view content_type, std::string_view body, bool keep_alive) {
    begin_step();
    awaiting_reply_ = false;
    const std::string_view reason = http::obsolete_reason(http::int_to_status(status));
    output_ = absl::StrCat("HTTP/1.1 ", status, " ", reason, "\r\nContent-Type: ", content_type,
                           "\r\nContent-Length: ", body.size(), "\r\nX-Content-Type-Options: nosniff\r\n",
                           keep_alive ? "" : "Connection: close\r\n", "\r\n",
                           parser_->get().method() == http::verb::head ? "" : body);
    asio::async_write(stream_, asio::buffer(output_),
                      [self = shared_from_this(), keep_alive](ErrorCode error, std::size_t) {
                        if (error) return self->close();
                        keep_alive ? self->read_request() : self->finish();
                      });
  }

  void finish() {
    begin_step();
    stream_.async_shutdown(
        [self = shared_from_this()](ErrorCode error) { error ? self->discard_input() : self->close(); });
  }

  // Closing a socket with unread input resets it, and the client could lose the refusal just sent.
  void discard_input() {
    stream_.next_layer().async_read_some(input_.prepare(4096),
                                         [self = shared_from_this()](ErrorCode error, std::size_t) {
                                           error ? self->close() : self->discard_input();
                                         });
  }

  asio::ssl::stream<Tcp::socket> stream_;
  asio::steady_timer deadline_;
  const Service& service_;
  boost::beast::flat_buffer input_;
  std::optional<http::request_parser<http::string_body>> parser_;
  std::string output_;
  std::uint64_t step_ = 0;  // Tells a stale deadline or reply from a current one.
  bool awaiting_reply_ = false;
  std::uint64_t bytes_in_transit_ = 0;  // Of a large body.
};

}  // namespace

class HttpsServer::Impl {
 public:
  Impl(Options options, Handler handler)
      : service_{std::move(options), std::move(handler), std::make_shared<Mailbox>(io_)} {}

  ~Impl() {
    service_.mailbox->close();
    io_.stop();
    if (thread_.joinable()) thread_.join();
  }

  absl::Status start() {
    if (absl::Status status = set_up_tls(); !status.ok()) return status;
    if (absl::Status status = listen(); !status.ok()) return status;
    accept();
    thread_ = std::thread([this] { io_.run(); });
    return absl::OkStatus();
  }

  std::uint16_t port() const { return port_; }

 private:
  absl::Status set_up_tls() {
    const Options& options = service_.options;
    SSL_CTX_set_min_proto_version(tls_.native_handle(), TLS1_2_VERSION);
    if (options.identity_for) SSL_CTX_set_cert_cb(tls_.native_handle(), choose_identity, &service_);
    if (options.certificate_file.empty() != options.key_file.empty()) {
      return absl::InvalidArgumentError("give both a TLS certificate file and its key file, or neither");
    }
    if (options.certificate_file.empty()) return use_self_signed_certificate(tls_.native_handle());
    return use_certificate_files(tls_.native_handle(), options.certificate_file, options.key_file);
  }

  absl::Status listen() {
    const Options& options = service_.options;
    ErrorCode error;
    const Tcp::endpoint endpoint(asio::ip::make_address(options.bind_address, error), options.port);
    if (error) {
      return absl::InvalidArgumentError(absl::StrCat("the bind address \"",
                                                     absl::CHexEscape(options.bind_address),
                                                     "\" is not an IPv4 or IPv6 address"));
    }
    try {
      acceptor_ = Tcp::acceptor(io_, endpoint);
      port_ = acceptor_.local_endpoint().port();
    } catch (const boost::system::system_error& failure) {
      return absl::UnavailableError(absl::StrCat("cannot listen on ", options.bind_address, " port ",
                                                 options.port, ": ", failure.code().message()));
    }
    return absl::OkStatus();
  }

  void accept() {
    acceptor_.async_accept([this](ErrorCode error, Tcp::socket socket) {
      if (!error) {
        serve(std::move(socket));
        return accept();
      }
      // Most likely out of file descriptors, which an immediate retry would only spin on.
      LOG_EVERY_N_SEC(WARNING, 60) << "Cannot accept a connection: " << error.message();
      accept_pause_.expires_after(std::chrono::milliseconds(100));
      accept_pause_.async_wait([this](ErrorCode) { accept(); });
    });
  }

  void serve(Tcp::socket socket) {
    std::vector<std::shared_ptr<Connection>>& connections = service_.connections;
    std::erase_if(connections, [](const auto& connection) { return !connection->is_open(); });
    if (!connections.empty() && connections.size() >= service_.options.max_connections) {
      (*std::ranges::min_element(connections, {}, &Connection::claim_to_stay))->close();
    }
    ErrorCode ignored;
    std::ignore = socket.set_option(Tcp::no_delay(true), ignored);
    connections.emplace_back(std::make_shared<Connection>(std::move(socket), tls_, service_))->start();
  }

  asio::ssl::context tls_{asio::ssl::context::tls_server};
  asio::io_context io_{1};
  Service service_;
  Tcp::acceptor acceptor_{io_};
  asio::steady_timer accept_pause_{io_};
  std::uint16_t port_ = 0;
  std::thread thread_;
};

HttpsServer::HttpsServer(Options options, Handler handler)
    : impl_(std::make_unique<Impl>(std::move(options), std::move(handler))) {}

HttpsServer::~HttpsServer() = default;

absl::Status HttpsServer::start() { return impl_->start(); }

std::uint16_t HttpsServer::port() const { return impl_->port(); }

}  // namespace muster
