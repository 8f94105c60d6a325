#include "scheduler/controllers/extenders.h"

#include <algorithm>

#include "scheduler/controllers/extender_inquiry.h"
#include "scheduler/kube/limited_transport.h"
#include "scheduler/kube/reflector.h"

namespace muster {
namespace {

// For the members of one gang. Each may hold all nodes as text.
constexpr size_t kInquiriesAtOnce = 4;
constexpr int kExtenderBindsAtOnce = 16;

}  // namespace

// The extenders of one config, and the questions for them.
class Extenders::Panel {
 public:
  explicit Panel(Extenders& owner) : owner_(owner) {
    for (const ExtenderConfig& config : owner.configs_) links_.emplace_back(owner.loop_, config);
    auto needs_nodes = [](const ExtenderConfig& config) {
      return config.spec().advises && !config.caches_nodes;
    };
    has_nodes_ = std::ranges::none_of(owner.configs_, needs_nodes);
    if (!has_nodes_) watch_nodes();
  }

  void consult(Consultation question) {
    Lane& lane = lanes_[question.extenders];
    lane.waiting.push_back(std::move(question));
    start(lane);
  }

 private:
  struct Lane {
    std::deque<Consultation> waiting;
    std::list<std::optional<extender::Inquiry>> running;
  };
  using NodeText = std::pair<Name, std::string>;

  void start(Lane& lane) {
    for (; has_nodes_ && !lane.waiting.empty() && lane.running.size() < kInquiriesAtOnce;
         lane.waiting.pop_front()) {
      const auto slot = lane.running.emplace(lane.running.end());
      slot->emplace(owner_.api_, links_, node_texts_, std::move(lane.waiting.front()),
                    [this, &lane, slot](ExtenderAnswer answer) {
                      lane.running.erase(slot);
                      owner_.on_answer_(std::move(answer));
                      start(lane);
                    });
    }
  }

  void watch_nodes() {
    nodes_.emplace(
        owner_.api_, owner_.loop_, kube::Collection{.path = "/api/v1/nodes"},
        kube::TypedReflector<kube::Json, NodeText>::Callbacks{
            .convert =
                [](const kube::Json& node) {
                  return NodeText(node["metadata"]["name"].as_string(), extender::as_cached(node).dump());
                },
            .replace =
                [this](std::vector<NodeText> all) {
                  node_texts_ = {std::move_iterator(all.begin()), std::move_iterator(all.end())};
                  has_nodes_ = true;
                  for (auto& [extenders, lane] : lanes_) start(lane);
                },
            .upsert = [this](NodeText node) { node_texts_[node.first] = std::move(node.second); },
            .remove = [this](const kube::ObjectMeta& node) { node_texts_.erase(Name(node.name)); }});
  }

  Extenders& owner_;
  std::list<extender::Link> links_;
  extender::NodeTexts node_texts_;
  bool has_nodes_ = false;
  std::optional<kube::TypedReflector<kube::Json, NodeText>> nodes_;
  std::map<ExtenderSet, Lane> lanes_;
};

struct Extenders::Binding {
  Binding(kube::EventLoop& loop, const ExtenderConfig& config) : link(loop, config) {}

  extender::Link link;
  kube::LimitedTransport transport{link.transport, kExtenderBindsAtOnce};
};

Extenders::Extenders(kube::EventLoop& loop, kube::Transport& api,
                     std::function<void(ExtenderAnswer)> on_answer)
    : loop_(loop), api_(api), on_answer_(std::move(on_answer)) {}

Extenders::~Extenders() = default;

void Extenders::configure(const std::vector<ExtenderConfig>& configs) {
  if (configs == configs_) return;
  configs_ = configs;
  panel_ = std::make_unique<Panel>(*this);
  binders_.clear();
  for (const ExtenderConfig& config : configs_) {
    if (!config.bind_verb.empty())
      binders_.emplace(config.peer.url, std::make_shared<Binding>(loop_, config));
  }
}

void Extenders::consult(Consultation question) {
  if (panel_ != nullptr) panel_->consult(std::move(question));
}

kube::Handle Extenders::bind(const Placement& placement, std::function<void(absl::Status)> on_done) {
  const auto found = binders_.find(placement.reservation.bound_by);
  if (found == binders_.end())
    return loop_.after(absl::ZeroDuration(), [on_done = std::move(on_done)] {
      on_done(absl::UnavailableError("it is no longer configured"));
    });
  Binding& binder = *found->second;
  kube::Handle call = binder.transport.send(
      binder.link.post(binder.link.config.bind_verb, extender::bind_arguments(placement)),
      [on_done = std::move(on_done)](const extender::Result& result) {
        const absl::Status status = extender::read_bound(result);
        const bool certain = status.ok() || absl::IsAborted(status) || kube::never_sent(result.status());
        on_done(certain ? status : absl::UnknownError(status.message()));
      });
  return kube::Handle([call = std::move(call), keep = found->second]() mutable { call.reset(); });
}

}  // namespace muster
