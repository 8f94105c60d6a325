#include "test/kube/fixtures.h"

#include <algorithm>

#include <absl/log/log_sink_registry.h>

#include "test/launcher/client.h"

namespace muster::test {
CapturedLog::CapturedLog() { absl::AddLogSink(this); }
CapturedLog::~CapturedLog() { absl::RemoveLogSink(this); }
void CapturedLog::Send(const absl::LogEntry& entry) { lines_.emplace_back(entry.text_message()); }

int CapturedLog::lines_with(std::string_view text) const {
  return std::ranges::count_if(lines_, [&](const std::string& line) { return line.contains(text); });
}

LiveClient::LiveClient(const kube::ConnectionSettings& settings)
    : transport(launcher::connect(loop, settings)) {}

absl::StatusOr<kube::Response> LiveClient::send(kube::Request request) {
  absl::StatusOr<kube::Response> result;
  const kube::Handle call = transport->send(std::move(request), [&](absl::StatusOr<kube::Response> reply) {
    result = std::move(reply);
    loop.stop();
  });
  loop.run();
  return result;
}

bool LiveClient::run_until(const std::function<bool()>& condition) {
  const absl::Duration deadline = loop.elapsed() + absl::Minutes(1);
  while (!condition()) {
    if (loop.elapsed() > deadline) return false;
    run_for(absl::Milliseconds(5));
  }
  return true;
}

void LiveClient::run_for(absl::Duration duration) {
  const kube::Handle timer = loop.after(duration, [this] { loop.stop(); });
  loop.run();
}

}  // namespace muster::test
