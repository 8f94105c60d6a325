#include "test/faults/network.h"

#include <algorithm>

namespace muster::faults {
namespace {

constexpr absl::Duration kServerDeadline = absl::Seconds(10);

kube::Response reply(int status, std::string body) {
  return {.status = status, .content_type = kube::kJson, .body = std::move(body)};
}

uint64_t number_after(const std::string& path, std::string_view key) {
  return std::stoull(path.substr(path.find(key) + key.size()));
}

}  // namespace

struct Network::Call {
  uint64_t id = 0;
  kube::OnResponse on_end;
  kube::Handle timeout;
  kube::Handle ending;
  std::shared_ptr<SentWrite> write;

  // Only for a watch.
  kube::OnData on_data;
  const std::vector<ApiModel::Event>* events = nullptr;
  size_t next = 0;
  absl::Duration lag;
  bool pumping = false;
  kube::Handle pump;
};

std::shared_ptr<Network::Call> Network::open(absl::Duration timeout, kube::OnResponse on_end) {
  auto call = std::make_shared<Call>(++last_id_, std::move(on_end));
  call->timeout = clock_.after(
      timeout, [this, &call = *call] { finish(call, absl::DeadlineExceededError("timed out")); });
  return calls_[call->id] = call;
}

bool Network::strikes(int percent, const char* fault) {
  if (!stage_.stormy || !stage_.chance(percent)) return false;
  stage_.count(fault);
  return true;
}

absl::Duration Network::latency() {
  return stage_.up_to(strikes(weather_.slow, "fault: slow") ? absl::Seconds(4) : absl::Milliseconds(20));
}

void Network::end_after(Call& call, absl::Duration delay, Result result, Sight sight) {
  call.ending = clock_.after(delay, [this, &call, result = std::move(result), sight = std::move(sight)] {
    finish(call, result, sight);
  });
}

void Network::finish(Call& call, Result result, const Sight& sight) {
  kube::OnResponse on_end = std::move(call.on_end);
  if (call.write) {
    call.write->turned_away = result.ok()
                                  ? result->status == 400 || result->status == 403 || result->status == 429
                                  : kube::never_sent(result.status());
  }
  calls_.extract(call.id);
  if (sight) hooks_.on_sight(sight);
  on_end(std::move(result));
}

kube::Handle Network::send(kube::Request request, kube::OnResponse on_response) {
  if (unplugged_) return {};
  const std::shared_ptr<Call> call = open(request.timeout, std::move(on_response));
  std::shared_ptr<SentWrite>& write = call->write;
  if (std::optional<Write> meant = Write::in(request); meant && !meant->dry_run)
    write = std::make_shared<SentWrite>(*std::move(meant));
  if (request.method != "GET") hooks_.on_write(request, write);

  std::optional<Result> refusal;
  if (clock_.elapsed() < weather_.down_until) {
    refusal = absl::UnavailableError("connection refused");
  } else if (strikes(weather_.throttled, "fault: 429")) {
    refusal = kube::Response{.status = 429, .retry_after = absl::Seconds(stage_.between(0, 3))};
  } else if (strikes(weather_.failed, "fault: 500 before the write")) {
    refusal = reply(500, "");
  } else if (request.path.contains("/pods/") && request.method == "POST" &&
             strikes(weather_.denied, "fault: denied")) {
    refusal = reply(400, R"({"kind":"Status","message":"admission webhook denied the request"})");
  }
  if (refusal) end_after(*call, latency(), *refusal);
  if (!refusal && !strikes(weather_.request_lost, "fault: request lost")) {
    transmit(call, std::move(request), write);
  } else if (write) {
    write->under_way = false;
  }
  return kube::Handle([this, id = call->id] { calls_.extract(id); });
}

// The request outlives its Call, and its process.
void Network::transmit(const std::shared_ptr<Call>& call, kube::Request request,
                       std::shared_ptr<SentWrite> write) {
  absl::Duration delay = latency();
  const bool late = strikes(weather_.request_late, "fault: request late");
  if (late) {
    const bool is_cut = stage_.chance(50);
    if (is_cut) end_after(*call, delay, absl::UnknownError("connection reset"));
    delay = (is_cut ? delay : request.timeout) + stage_.up_to(kServerDeadline);
  }
  const std::weak_ptr<Call> caller = late ? nullptr : call;
  stage_.later(delay, [this, &server = server_, caller, request = std::move(request),
                       write = std::move(write)] {
    ApiModel::Answer answer = server.answer(request);
    if (write) {
      write->under_way = false;
      write->landed = answer.status < 300;
    }
    const std::shared_ptr<Call> waiting = caller.lock();
    if (!waiting) return;
    if (strikes(weather_.reply_lost, "fault: reply lost")) {
      if (stage_.chance(50)) end_after(*waiting, latency(), absl::UnknownError("connection reset"));
    } else if (strikes(weather_.failed, "fault: 504 after the write")) {
      end_after(*waiting, latency(), reply(504, ""));
    } else {
      end_after(*waiting, latency(), reply(answer.status, std::move(answer.body)), std::move(answer.sight));
    }
  });
}

kube::Handle Network::stream(kube::Request request, kube::OnData on_data, kube::OnResponse on_end) {
  if (unplugged_) return {};
  Call& call = *open(request.timeout, std::move(on_end));
  kube::Handle handle([this, id = call.id] { calls_.extract(id); });
  const uint64_t from = number_after(request.path, "resourceVersion=");
  if (clock_.elapsed() < weather_.down_until) {
    end_after(call, latency(), absl::UnavailableError("connection refused"));
    return handle;
  }
  if (strikes(weather_.watch_breaks / 4, "fault: watch stalls")) return handle;
  call.on_data = std::move(on_data);
  if (from < server_.compacted || strikes(weather_.watch_breaks / 2, "fault: watch expires")) {
    call.pump = clock_.after(latency(), [&call] {
      std::exchange(call.on_data, nullptr)("{\"type\":\"ERROR\",\"object\":{\"code\":410}}\n");
    });
    return handle;
  }
  if (strikes(weather_.watch_breaks, "fault: watch breaks")) {
    end_after(call, stage_.up_to(absl::Seconds(10)), absl::UnknownError("connection reset"));
  } else {
    end_after(call, absl::Seconds(number_after(request.path, "timeoutSeconds=")), reply(200, ""));
  }
  call.events = &server_.history(resource_in(request.path));
  call.next =
      std::ranges::upper_bound(*call.events, from, {}, &ApiModel::Event::version) - call.events->begin();
  call.lag = strikes(weather_.watch_lags, "fault: watch lags") ? stage_.up_to(absl::Seconds(15)) : latency();
  pump_later(call);
  return handle;
}

void Network::notify() {
  for (const auto& [id, call] : calls_) {
    if (call->events != nullptr && !call->pumping) pump_later(*call);
  }
}

void Network::cut_watches() {
  for (const auto& [id, call] : calls_) {
    if (call->events != nullptr) end_after(*call, latency(), absl::UnknownError("connection reset"));
  }
}

void Network::pump_later(Call& call) {
  call.pumping = call.next < call.events->size();
  if (!call.pumping) return;
  const absl::Duration due = (*call.events)[call.next].at + call.lag;
  call.pump = clock_.after(due - clock_.elapsed(), [this, &call] { pump(call); });
}

void Network::pump(Call& call) {
  const std::shared_ptr<Call> kept = calls_.at(call.id);
  const ApiModel::Event event = (*call.events)[call.next++];
  const std::string_view line = event.line;
  const int cut = stage_.between(0, static_cast<int>(line.size()) - 1);
  call.on_data(line.substr(0, cut));
  hooks_.on_sight(event.sight);
  call.on_data(line.substr(cut));
  pump_later(call);
}

}  // namespace muster::faults
