#include "scheduler/kube/reflector.h"

#include <algorithm>
#include <random>

#include <absl/log/log.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "scheduler/kube/protobuf.h"

namespace muster::kube {
namespace {

constexpr int kPageSize = 500;
constexpr absl::Duration kPageTimeout = absl::Seconds(65);  // The server gives up at 60 s.
constexpr absl::Duration kCheckTimeout = absl::Seconds(10);
// Watches are short because their deadline is what finds a connection that a proxy holds half open.
constexpr int kMinWatchSeconds = 30;
constexpr absl::Duration kWatchGrace = absl::Seconds(5);
constexpr size_t kMaxEventBytes = size_t{64} << 20;
constexpr absl::Duration kFirstPause = absl::Milliseconds(100);
constexpr absl::Duration kLongestPause = absl::Seconds(2);
constexpr absl::Duration kLongestRetryAfter = absl::Seconds(60);
// How long a 403 is doubted if the server never says that it is ready.
constexpr absl::Duration kLongestDoubt = absl::Seconds(3);

struct ListMeta {
  std::string resource_version;
  std::string continue_token;

  void fields(auto& f) {
    f("resourceVersion", 2, resource_version);
    f("continue", 3, continue_token);
  }
};

struct ListHead {
  ListMeta metadata;

  void fields(auto& f) { f("metadata", 1, metadata); }
};

struct EventHead {
  std::string type;

  void fields(auto& f) { f("type", 1, type); }
};

struct Versioned {
  struct Meta {
    std::string resource_version;

    void fields(auto& f) { f("resourceVersion", 6, resource_version); }
  } metadata;

  void fields(auto& f) { f("metadata", 1, metadata); }
};

// Versions that are not numbers cannot be ordered.
bool is_older(const std::string& version, const std::string& than) {
  uint64_t left = 0;
  uint64_t right = 0;
  return absl::SimpleAtoi(version, &left) && absl::SimpleAtoi(than, &right) && left < right;
}

// An event in JSON is a line. One in protobuf follows its length, whose first byte is none that JSON has.
constexpr size_t kFrameHead = 4;
bool is_framed(std::string_view event) {
  return !event.empty() && static_cast<uint8_t>(event.front()) < '\t';
}

// 0 if it is not whole yet. The first `searched` bytes are known to end no line.
size_t first_event_size(std::string_view bytes, size_t searched) {
  if (!is_framed(bytes)) return bytes.find('\n', searched) + 1;
  size_t size = 0;
  for (const char byte : bytes.substr(0, kFrameHead)) size = size << 8 | static_cast<uint8_t>(byte);
  return bytes.size() >= kFrameHead + size ? kFrameHead + size : 0;
}

int status_of(const absl::StatusOr<Response>& result) { return result.ok() ? result->status : 0; }

}  // namespace

// One step is pending at a time: list() → watch() → resume() → watch() and so on.
class Reflector::Loop : public std::enable_shared_from_this<Loop> {
 public:
  Loop(Transport& transport, Clock& clock, Collection collection, Listener& listener)
      : transport_(transport),
        clock_(clock),
        collection_(std::move(collection)),
        resource_(resource_name(collection_.path)),
        listener_(listener),
        random_(std::hash<std::string>()(collection_.path) ^ absl::ToUnixNanos(clock.now())) {}

  void list() {
    continue_token_.clear();
    list_page();
  }

  void stop() {
    stopped_ = true;
    step_.reset();
  }

 private:
  using Result = absl::StatusOr<Response>;

  std::string path_with(std::string_view query) const {
    const std::string& selector = collection_.field_selector;
    return absl::StrCat(collection_.path, "?", query,
                        selector.empty() ? "" : "&fieldSelector=", url_escape(selector));
  }

  // The listener may destroy the Reflector, so each callback holds the Loop and checks stopped_.
  OnResponse then(void (Loop::*step)(const Result&)) {
    return [this, step](const Result& result) { (*shared_from_this().*step)(result); };
  }

  void list_page() {
    const std::string query = absl::StrCat(
        "limit=", kPageSize, continue_token_.empty() ? "" : "&continue=", url_escape(continue_token_));
    step_ = transport_.send(
        {.path = path_with(query), .timeout = kPageTimeout, .takes_protobuf = collection_.takes_protobuf},
        then(&Loop::on_page));
  }

  void on_page(const Result& result) {
    const int status = status_of(result);
    if (collection_.optional && !ever_listed_ && (status == 403 || status == 404)) return on_refused(*result);
    first_refused_at_.reset();
    server_was_ready_ = false;
    if (status != 200) return recover(result, &Loop::list_page);

    const absl::Status read =
        parse_body(result->content_type, result->body, [&](const Source& page) { return stage(page); });
    if (stopped_) return;
    if (!read.ok()) return recover(absl::DataLossError(absl::StrCat("unreadable list: ", read.message())));
    if (!continue_token_.empty()) return list_page();

    LOG_IF(INFO, std::exchange(reported_unavailable_, false)) << "Can now read " << resource_;
    ever_listed_ = true;
    listener_.replace();
    if (!stopped_) watch();
  }

  absl::Status stage(const Source& page) {
    absl::StatusOr<ListHead> head = decode<ListHead>(page);
    if (!head.ok()) return head.status();
    // Or any JSON from a confused proxy would pass for an empty collection.
    if (head->metadata.resource_version.empty()) return absl::DataLossError("it has no resourceVersion");
    if (continue_token_.empty()) listener_.begin_list();
    version_ = std::move(head->metadata.resource_version);
    continue_token_ = std::move(head->metadata.continue_token);
    return page.field("items", 2, [&](const Source& items) {
      return items.elements([&](const Source& item) {
        if (!stopped_) listener_.stage(item);
        return absl::OkStatus();
      });
    });
  }

  // A server that is starting refuses everyone, so a 403 counts only if it was ready beforehand.
  void on_refused(const Response& response) {
    if (reported_unavailable_) return pause(kLongestPause, &Loop::list);
    if (!first_refused_at_) first_refused_at_ = clock_.elapsed();
    if (response.status == 403 && !server_was_ready_ &&
        clock_.elapsed() - *first_refused_at_ < kLongestDoubt) {
      step_ = transport_.send({.path = "/readyz", .timeout = absl::Seconds(1)}, then(&Loop::on_readiness));
      return;
    }
    LOG(INFO) << "Doing without " << resource_ << " until it can be read: "
              << (response.status == 403 ? permission() : "the server has no such API");
    reported_unavailable_ = true;
    pause(kLongestPause, &Loop::list);
    listener_.unavailable();
  }

  void on_readiness(const Result& result) {
    server_was_ready_ = status_of(result) == 200;
    server_was_ready_ ? list() : pause(next_backoff(), &Loop::list);
  }

  void watch() {
    const int seconds = kMinWatchSeconds + static_cast<int>(random_() % kMinWatchSeconds);
    const std::string query =
        absl::StrCat("watch=1&allowWatchBookmarks=true&resourceVersion=", url_escape(version_),
                     "&timeoutSeconds=", seconds);
    partial_event_.clear();
    watch_error_.reset();
    watch_started_at_ = clock_.elapsed();
    step_ = transport_.stream(
        {.path = path_with(query),
         .timeout = absl::Seconds(seconds) + kWatchGrace,
         .takes_protobuf = collection_.takes_protobuf},
        [this](std::string_view bytes) { shared_from_this()->on_watch_bytes(bytes); },
        then(&Loop::on_watch_end));
  }

  void on_watch_bytes(std::string_view bytes) {
    size_t searched = partial_event_.size();
    partial_event_ += bytes;
    std::string_view rest = partial_event_;
    const auto visit = [&](const Source& event) { return apply(event); };
    while (const size_t size = watch_error_ ? 0 : first_event_size(rest, std::exchange(searched, 0))) {
      if (size > kMaxEventBytes) break;
      const std::string_view event = rest.substr(0, size);
      rest.remove_prefix(size);
      if (event == "\n") continue;
      const absl::Status read = is_framed(event) ? parse_protobuf_event(event.substr(kFrameHead), visit)
                                                 : parse_body(kJson, event, visit);
      if (stopped_) return;
      if (!read.ok())
        watch_error_ = absl::DataLossError(absl::StrCat("unreadable watch event: ", read.message()));
    }
    partial_event_.erase(0, partial_event_.size() - rest.size());
    if (partial_event_.size() > kMaxEventBytes)
      watch_error_ = absl::DataLossError("a watch event is larger than 64 MiB");
    if (!watch_error_) return;
    note_if_watch_lasted();
    recover(*watch_error_, &Loop::resume);
  }

  absl::Status apply(const Source& event) {
    const absl::StatusOr<EventHead> head = decode<EventHead>(event);
    if (!head.ok()) return head.status();
    if (head->type.empty()) return absl::DataLossError("it has no type");
    return event.field("object", 2, [&](const Source& object) {
      if (head->type == "ERROR") {
        const ApiStatus error = decode<ApiStatus>(object).value_or(ApiStatus{});
        watch_error_ = Response{.status = error.code,
                                .body = error.message,
                                .retry_after = absl::Seconds(error.details.retry_after_seconds)};
        return absl::OkStatus();
      }
      std::string version = decode<Versioned>(object).value_or(Versioned{}).metadata.resource_version;
      if (!version.empty()) version_ = std::move(version);
      note_healthy();
      if (head->type == "ADDED" || head->type == "MODIFIED") listener_.upsert(object);
      if (head->type == "DELETED") listener_.remove(object);
      return absl::OkStatus();
    });
  }

  void on_watch_end(const Result& result) {
    const bool had_begun = result.ok() ? result->ok() : !never_sent(result.status());
    if (!had_begun) return recover(result, &Loop::resume);
    VLOG(result.ok() ? 4 : 1) << "The watch of " << resource_ << " ended: " << describe(result);
    note_if_watch_lasted() ? resume() : pause(next_backoff(), &Loop::resume);
  }

  // A watch from a version in the server's future, as after a restore of etcd, would only be silent.
  // So first ask where the server is.
  void resume() {
    step_ = transport_.send({.path = path_with("limit=1"), .timeout = kCheckTimeout},
                            then(&Loop::on_current_version));
  }

  void on_current_version(const Result& result) {
    if (status_of(result) != 200) return recover(result, &Loop::resume);
    const std::string current = decode<ListHead>(*result).value_or(ListHead{}).metadata.resource_version;
    if (!current.empty() && !is_older(current, version_)) return watch();
    LOG(WARNING) << "The API server is behind the last version of " << resource_
                 << " that it sent; listing afresh";
    list();
  }

  // Only overload leaves our place good. After an outage the server may hold another history, in which
  // our version means something else, so every other failure leads to a fresh list.
  void recover(const Result& failure, void (Loop::*if_overloaded)() = &Loop::list) {
    const int status = status_of(failure);
    if (status == 410) {
      VLOG(1) << "Listing " << resource_ << " afresh: " << describe(failure);
    } else if (std::exchange(reported_status_, status) != status) {
      LOG(WARNING) << "Cannot read " << resource_ << ", and will keep trying: " << describe(failure)
                   << (status == 403 ? "; " + permission() : "");
    }
    if (status != 429) return pause(next_backoff(), &Loop::list);
    const absl::Duration asked =
        std::min(failure->retry_after.value_or(absl::ZeroDuration()), kLongestRetryAfter);
    pause(std::max(asked, next_backoff()), if_overloaded);
  }

  // A good list proves nothing, or a watch that always fails would mean listing without pause.
  void note_healthy() {
    backoff_ = kFirstPause;
    LOG_IF(INFO, std::exchange(reported_status_, std::nullopt).has_value())
        << "Reading " << resource_ << " again";
  }

  bool note_if_watch_lasted() {
    const bool lasted = clock_.elapsed() - watch_started_at_ >= absl::Seconds(5);
    if (lasted) note_healthy();
    return lasted;
  }

  absl::Duration next_backoff() {
    const absl::Duration longest = std::exchange(backoff_, std::min(2 * backoff_, kLongestPause));
    return longest * std::uniform_real_distribution(0.5, 1.0)(random_);
  }

  void pause(absl::Duration delay, void (Loop::*step)()) {
    step_ = clock_.after(delay, [this, step] { (this->*step)(); });
  }

  std::string permission() const {
    return absl::StrCat("muster needs permission to list and watch ", resource_);
  }

  Transport& transport_;
  Clock& clock_;
  const Collection collection_;
  const std::string resource_;
  Listener& listener_;
  std::minstd_rand random_;  // Seeded from the clock, so that a run on a virtual one repeats.

  std::string version_;
  std::string continue_token_;
  std::string partial_event_;
  std::optional<Result> watch_error_;
  absl::Duration watch_started_at_;
  absl::Duration backoff_ = kFirstPause;

  bool ever_listed_ = false;
  bool server_was_ready_ = false;
  std::optional<absl::Duration> first_refused_at_;
  bool reported_unavailable_ = false;
  std::optional<int> reported_status_;  // Of the failure last logged; 0 if it had no reply.

  bool stopped_ = false;
  Handle step_;
};

Reflector::Reflector(Transport& transport, Clock& clock, Collection collection, Listener& listener)
    : loop_(std::make_shared<Loop>(transport, clock, std::move(collection), listener)) {
  loop_->list();
}

Reflector::~Reflector() { loop_->stop(); }

std::string resource_name(std::string_view path) {
  const std::vector<std::string_view> parts = absl::StrSplit(path, '/', absl::SkipEmpty());
  if (parts.size() > 3 && parts[0] == "apis") return absl::StrCat(parts.back(), ".", parts[1]);
  return std::string(parts.empty() ? path : parts.back());
}

void log_undecodable(const std::string& path, const Source& object, const absl::Status& error) {
  const ObjectMeta metadata = metadata_of(object);
  const std::string name =
      absl::StrCat(metadata.namespace_name, metadata.namespace_name.empty() ? "" : "/", metadata.name);
  LOG(WARNING) << "Cannot decode " << resource_name(path) << " " << absl::CEscape(name) << ": "
               << error.message();
}

}  // namespace muster::kube
