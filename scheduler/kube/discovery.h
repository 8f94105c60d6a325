// Finds out when the server starts to serve collections that most clusters lack. While none of their
// groups is installed, that costs one small request every two seconds, however many they are.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "scheduler/kube/clock.h"
#include "scheduler/kube/transport.h"

namespace muster::kube {

class Discovery {
 public:
  // Runs once with true, when the collection is served. Before that it may run once with false. It may
  // not destroy the Discovery.
  using OnAnswer = std::function<void(const std::string& path, bool served)>;

  // Each path is of the form `/apis/GROUP/VERSION/RESOURCE`.
  Discovery(Transport& transport, Clock& clock, const std::vector<std::string>& paths, OnAnswer on_answer);
  Discovery(const Discovery&) = delete;

 private:
  void ask_for_groups();
  void on_groups(const absl::StatusOr<Response>& result);
  void on_resources(const std::string& root, const absl::StatusOr<Response>& result);
  void finish_round();
  void fail(const std::string& path, const absl::StatusOr<Response>& result);
  void report_absent();

  Transport& transport_;
  Clock& clock_;
  OnAnswer on_answer_;
  std::map<std::string, std::set<std::string>> wanted_;  // Resources, by `/apis/GROUP/VERSION`.
  std::map<std::string, Handle> asking_;                 // By the same.
  std::set<std::string> found_;                          // As `RESOURCE.GROUP`.
  Handle step_;
  bool failed_ = false;  // In this round.
  bool warned_ = false;
  bool reported_ = false;
};

}  // namespace muster::kube
