#include "test/launcher/scripted_server.h"

#include <array>
#include <stdexcept>
#include <vector>

#include <absl/strings/str_cat.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace muster::test {
namespace {

sockaddr_in loopback(int port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

bool copy_some(int from, int to) {
  std::array<char, 4096> block{};
  const ssize_t size = recv(from, block.data(), block.size(), 0);
  return size > 0 && send(to, block.data(), size, MSG_NOSIGNAL) == size;
}

}  // namespace

std::string ScriptedServer::Peer::read_request() const {
  std::string text;
  for (char byte = 0; !text.ends_with("\r\n\r\n"); text += byte) {
    if (recv(socket, &byte, 1, 0) != 1) return "";
  }
  const std::string_view header = "Content-Length: ";
  const size_t at = text.find(header);
  std::string body(at == text.npos ? 0 : std::stoul(text.substr(at + header.size())), '\0');
  if (!body.empty() && recv(socket, body.data(), body.size(), MSG_WAITALL) != std::ssize(body)) return "";
  return text + body;
}

void ScriptedServer::Peer::write(std::string_view bytes) const {
  ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

void ScriptedServer::Peer::reply(std::string_view body, int status) const {
  write(absl::StrCat("HTTP/1.1 ", status, " Whatever\r\nContent-Length: ", body.size(), "\r\n\r\n", body));
}

void ScriptedServer::Peer::tunnel_to(int port, const std::function<bool()>& passes) const {
  const int upstream = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address = loopback(port);
  bool open = connect(upstream, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  std::array<pollfd, 2> ends{{{.fd = socket, .events = POLLIN}, {.fd = upstream, .events = POLLIN}}};
  while (open && poll(ends.data(), ends.size(), -1) > 0 && passes()) {
    open = ends[0].revents != 0 ? copy_some(socket, upstream) : copy_some(upstream, socket);
  }
  close(upstream);
}

ScriptedServer::ScriptedServer(std::function<void(const Peer&)> script)
    : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address = loopback(0);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_, generic, size) != 0 || listen(listener_, SOMAXCONN) != 0 ||
      getsockname(listener_, generic, &size) != 0) {
    throw std::runtime_error("cannot listen on loopback");
  }
  port_ = ntohs(address.sin_port);
  accept_all(std::move(script));
}

ScriptedServer::ScriptedServer(const std::string& path, std::function<void(const Peer&)> script)
    : listener_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  if (bind(listener_, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener_, SOMAXCONN) != 0)
    throw std::runtime_error("cannot listen on " + path);
  accept_all(std::move(script));
}

void ScriptedServer::accept_all(std::function<void(const Peer&)> script) {
  acceptor_ = std::thread([this, script = std::move(script)] {
    std::vector<std::jthread> running;
    for (int accepted = 0; (accepted = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      running.emplace_back([&script, peer = Peer{accepted, connections_++}] {
        script(peer);
        close(peer.socket);
      });
    }
  });
}

ScriptedServer::~ScriptedServer() {
  shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
  close(listener_);
}

std::string ScriptedServer::url() const { return absl::StrCat("http://127.0.0.1:", port_); }

}  // namespace muster::test
