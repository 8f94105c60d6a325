#include "scheduler/cache/informers.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/str_cat.h>

#include "scheduler/cache/decode.h"
#include "scheduler/kube/reflector.h"

namespace muster {
namespace {

constexpr bool kRequired = false;
constexpr bool kOptional = true;

// How long optional kinds may keep scheduling waiting, once the required ones are listed.
constexpr absl::Duration kPatience = absl::Seconds(5);

// Makes what was read of a malformed object safe to use. If that cannot be, it counts as absent.
bool salvage(PodInfo& pod, const absl::Status& error) {
  pod.invalid = absl::StrCat("muster cannot read this pod: ", error.message());
  return !pod.ref.uid.empty();
}
bool salvage(auto& /*info*/, const absl::Status& /*error*/) { return false; }

template <class Wire, class Info>
class Informer final : public kube::Reflector::Listener {
 public:
  Informer(std::string path, Info (*decode)(const Wire&), const std::function<void(Change)>& on_change,
           std::function<void()> on_answer)
      : path_(std::move(path)), decode_(decode), on_change_(on_change), on_answer_(std::move(on_answer)) {}

  void begin_list() override { staged_.clear(); }
  void stage(const kube::Source& object) override {
    if (auto [info, usable] = read(object); usable) staged_.push_back(std::move(info));
  }
  void replace() override {
    on_change_(Replace<Info>{std::exchange(staged_, {})});
    on_answer_();
  }
  void upsert(const kube::Source& object) override {
    auto [info, usable] = read(object);
    on_change_(usable ? Change(Set<Info>{std::move(info)}) : Change(Remove<Info>{std::move(info)}));
  }
  void remove(const kube::Source& object) override { on_change_(Remove<Info>{read(object).first}); }
  void unavailable() override { on_answer_(); }

 private:
  // The value, and whether it can stand for the object.
  std::pair<Info, bool> read(const kube::Source& object) const {
    Wire wire;
    const absl::Status status = kube::read_into(object, wire);
    if (status.ok()) return {decode_(wire), true};
    kube::log_undecodable(path_, object, status);
    wire.metadata = kube::metadata_of(object);
    Info info = decode_(wire);
    const bool usable = salvage(info, status);
    return {std::move(info), usable};
  }

  std::string path_;
  Info (*decode_)(const Wire&);
  const std::function<void(Change)>& on_change_;
  std::function<void()> on_answer_;
  std::vector<Info> staged_;
};

}  // namespace

struct Informers::Kind {
  kube::Collection collection;
  bool answered = false;
  std::unique_ptr<kube::Reflector::Listener> informer;
  std::optional<kube::Reflector> reflector;
};

Informers::Informers(kube::Transport& transport, kube::Clock& clock, std::function<void(Change)> on_change,
                     std::function<void()> on_synced)
    : transport_(transport),
      clock_(clock),
      on_change_(std::move(on_change)),
      on_synced_(std::move(on_synced)) {
  // Pods that have ended are watched too: a Succeeded member counts toward its gang.
  watch("/api/v1/pods", kRequired, decode_pod);
  watch("/api/v1/nodes", kRequired, decode_node);
  watch("/api/v1/namespaces", kOptional, decode_namespace);
  watch("/apis/node.k8s.io/v1/runtimeclasses", kOptional, decode_runtime_class);
}

Informers::~Informers() = default;

template <class Wire, class Info>
void Informers::watch(const char* path, bool optional, Info (*decode)(const Wire&)) {
  Kind& kind = *kinds_.emplace_back(std::make_unique<Kind>());
  kind.collection = {.path = path, .optional = optional};
  kind.informer =
      std::make_unique<Informer<Wire, Info>>(path, decode, on_change_, [this, &kind] { answered(kind); });
  kind.reflector.emplace(transport_, clock_, kind.collection, *kind.informer);
}

void Informers::answered(Kind& kind) {
  if (std::exchange(kind.answered, true) || synced_) return;
  const auto required_and_missing = [](const auto& other) {
    return !other->answered && !other->collection.optional;
  };
  if (std::ranges::all_of(kinds_, &Kind::answered)) {
    finish_sync();
  } else if (!kind.collection.optional && std::ranges::none_of(kinds_, required_and_missing)) {
    patience_ = clock_.after(kPatience, [this] { finish_sync(); });
  }
}

void Informers::finish_sync() {
  patience_.reset();
  for (const auto& kind : kinds_) {
    LOG_IF(WARNING, !kind->answered) << "Starting without " << kind->collection.path
                                     << ", which has not been listed yet";
  }
  synced_ = true;
  on_synced_();
}

}  // namespace muster
