#include "test/support/fake_transport.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include <absl/strings/str_cat.h>

namespace muster::test {
namespace {

bool matches(const FakeTransport::Call& call, std::string_view method, std::string_view path_part) {
  return (method.empty() || call.request.method == method) && call.request.path.contains(path_part);
}

}  // namespace

void FakeTransport::Call::write(std::string_view bytes) {
  if (!open_) return;
  if (!on_data_) throw std::logic_error(request.path + " is not a stream");
  kube::OnData on_data = std::exchange(on_data_, nullptr);  // It may cancel this call.
  on_data(bytes);
  if (open_) on_data_ = std::move(on_data);
}

void FakeTransport::Call::reply(int status, std::string body) {
  finish(kube::Response{.status = status, .content_type = kube::kJson, .body = std::move(body)});
}

void FakeTransport::Call::finish(absl::StatusOr<kube::Response> result) {
  if (!open_) return;
  kube::OnResponse on_end = std::exchange(on_end_, nullptr);
  close();
  on_end(std::move(result));
}

void FakeTransport::Call::close() {
  if (!std::exchange(open_, false)) return;
  arrival_.reset();
  timeout_.reset();
  on_data_ = nullptr;
  on_end_ = nullptr;
}

FakeTransport::~FakeTransport() {
  for (Call& call : calls) call.close();
}

kube::Handle FakeTransport::send(kube::Request request, kube::OnResponse on_response) {
  return stream(std::move(request), nullptr, std::move(on_response));
}

kube::Handle FakeTransport::stream(kube::Request request, kube::OnData on_data, kube::OnResponse on_end) {
  Call& call = calls.emplace_back();
  call.request = std::move(request);
  call.sent_at = clock_.elapsed();
  call.on_data_ = std::move(on_data);
  call.on_end_ = std::move(on_end);
  call.arrival_ = clock_.after(absl::ZeroDuration(), [this, &call] {
    if (server) server(call);
  });
  call.timeout_ =
      clock_.after(call.request.timeout, [&call] { call.finish(absl::DeadlineExceededError("timed out")); });
  return kube::Handle([&call] { call.close(); });
}

std::vector<FakeTransport::Call*> FakeTransport::open_calls(std::string_view method,
                                                            std::string_view path_part) {
  std::vector<Call*> found;
  for (Call& call : calls) {
    if (call.is_open() && matches(call, method, path_part)) found.push_back(&call);
  }
  return found;
}

FakeTransport::Call& FakeTransport::open(std::string_view method, std::string_view path_part) {
  if (const std::vector<Call*> found = open_calls(method, path_part); !found.empty()) return *found.front();
  std::string message = absl::StrCat("no open call matches '", method, " ", path_part, "'; open are:");
  for (const Call* call : open_calls()) {
    absl::StrAppend(&message, "\n  ", call->request.method, " ", call->request.path);
  }
  throw std::logic_error(message);
}

int FakeTransport::count(std::string_view method, std::string_view path_part) const {
  return std::ranges::count_if(calls, [&](const Call& call) { return matches(call, method, path_part); });
}

}  // namespace muster::test
