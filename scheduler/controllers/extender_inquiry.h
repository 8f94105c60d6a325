// The requests that answer one Consultation: each extender filters in turn what the last has left, and then
// each scores the rest.
#pragma once

#include <functional>
#include <list>

#include "config/extenders.h"
#include "scheduler/controllers/extender_protocol.h"
#include "scheduler/controllers/peer_transport.h"

namespace muster::extender {

struct Link {
  Link(kube::EventLoop& loop, ExtenderConfig settings)
      : config(std::move(settings)), transport(loop, config.peer) {}

  kube::Request post(const std::string& verb, std::string body) const {
    return {.method = "POST", .path = "/" + verb, .body = std::move(body), .timeout = config.timeout};
  }

  const ExtenderConfig config;
  PeerTransport transport;
};

class Inquiry {
 public:
  // `on_done` runs once, never inside the constructor, and may destroy the Inquiry.
  Inquiry(kube::Transport& api, std::list<Link>& links, const NodeTexts& node_texts, Consultation question,
          std::function<void(ExtenderAnswer)> on_done);
  Inquiry(const Inquiry&) = delete;

 private:
  struct Step {
    Link* link;
    void (Inquiry::*ask)(Link&);
  };

  void fetch_pods();
  void next();
  void filter(Link& link);
  void prioritize(Link& link);
  void preempt(Link& link);
  void call(Link& link, const std::string& verb, std::string body,
            std::function<absl::Status(const Result&)> take, bool needed = true);
  std::string about_nodes(const Link& link);
  void reject(const Name& node, const Link& link, std::string_view reason);
  void finish(std::string error = {});

  kube::Transport& api_;
  const NodeTexts& node_texts_;
  const Consultation question_;
  std::function<void(ExtenderAnswer)> on_done_;
  std::list<Step> steps_;
  absl::flat_hash_set<const Link*> relieved_;
  std::vector<kube::Json> pods_;  // The pod, and then its victims.
  std::vector<Name> nodes_;       // That none has rejected.
  absl::flat_hash_set<Name> reasons_;
  Advice advice_;
  kube::Handle pending_;
};

}  // namespace muster::extender
