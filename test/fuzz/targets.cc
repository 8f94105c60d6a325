#include "test/fuzz/targets.h"

#include <absl/log/check.h>
#include <absl/log/globals.h>
#include <absl/strings/str_split.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plugins/cel/program.h"
#include "plugins/registry.h"
#include "scheduler/admission_review.h"
#include "scheduler/cache/decode.h"
#include "scheduler/kube/json.h"
#include "scheduler/kube/protobuf.h"
#include "scheduler/simulate/manifests.h"
#include "scheduler/simulate/output.h"
#include "scheduler/simulate/simulation.h"
#include "scheduler/simulate/trace.h"
#include "test/engine/builders.h"

namespace muster::fuzz {
namespace {

ConfigContext context() { return {.plugins = plugin_traits(), .scheduler_names = {"muster"}}; }

void schedule(const simulate::Input& input, const Config& config) {
  const simulate::Result result = simulate::run(input, policy_of(config, {testing::kScheduler}),
                                                make_profiles(config), [](size_t, size_t) {});
  CHECK_OK(kube::Json::parse(simulate::as_json(result)));
}

bool schedule_as_read(const absl::StatusOr<simulate::Input>& input) {
  if (!input.ok()) return false;
  const absl::StatusOr<Config> config = simulate::configure(*input, {}, context());
  if (config.ok()) schedule(*input, *config);
  return config.ok();
}

// A node with a borrower on it, and a gang that waits.
simulate::Input small_cluster() {
  simulate::Input input;
  input.objects.emplace_back(Set<NodeInfo>{
      testing::node("n", "gpu=4,gpu.intel.com/i915=2,gpu.intel.com/millicores=2000,gpu.intel.com/tiles=4")
          .label("nvidia.com/gpu.memory=81920,gpu.intel.com/cards=card0.card1,zone=a")});
  input.objects.emplace_back(BudgetChange(Replace<BudgetInfo>{}));
  input.pods = testing::pod("train", "gpu=1").queue("vision").rank(1).gang("train", 2).times(2);
  input.pods.push_back(testing::pod("borrower", "gpu=3").queue("speech").on("n"));
  return input;
}

void schedule_beside_others(std::vector<PodInfo> pods) {
  Config config{.queues = {testing::queue("vision", "gpu=2"), testing::queue("speech", "gpu=1", "gpu=4")},
                .intel_gpus = true};
  config.gpu_sharing.mode = GpuSharingPolicy::Mode::kNumbersOnly;
  config.sharing.reserve_after = absl::ZeroDuration();
  simulate::Input input = small_cluster();
  input.pods.append_range(pods);
  schedule(input, config);
}

bool quantity(std::string_view text) {
  const std::optional<Quantity> read = Quantity::parse(text);
  if (!read) return false;
  CHECK(Quantity::parse(absl::StrCat(absl::int128(read->nanos()), "n")) == read);
  if (read->nanos() >= 0) CHECK(Quantity::whole(read->units()) >= *read);
  return !format_amount(kCpu, amount_of(kCpu, *read)).empty();
}

bool protobuf(std::string_view bytes) {
  const auto read = [](const kube::Source& object) {
    wire::Node node;
    const absl::Status as_node = kube::read_into(object, node);
    decode_node(node);
    wire::Pod pod;
    const absl::Status as_pod = kube::read_into(object, pod);
    decode_pod(pod);
    return as_node.ok() ? as_node : as_pod;
  };
  const auto read_event = [&](const kube::Source& event) { return event.field("object", 2, read); };
  return kube::parse_protobuf(bytes, read).ok() || kube::parse_protobuf_event(bytes, read_event).ok();
}

bool cel(std::string_view text) {
  const std::string driver = "gpu.nvidia.com";
  const DeviceProperties device{driver,
                                {{driver, "name", "A100"},
                                 {driver, "index", int64_t{3}},
                                 {driver, "mig", true},
                                 {driver, "cuda", Semver{8}}},
                                {{driver, "memory", Quantity::whole(int64_t{80} << 30)}}};
  const absl::StatusOr<cel::Program> program = cel::Program::compile(text);
  return program.ok() && program->matches(device).ok();
}

// A line `key: value` is an annotation, `key=value` a label, and `key<value` a request. They go to two pods
// that wait and one that runs.
bool annotations(std::string_view text) {
  wire::Pod pod;
  pod.metadata.namespace_name = "default";
  pod.spec.scheduler_name = "muster";
  auto& requests = pod.spec.containers.emplace_back().resources.requests;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const size_t mark = line.find_first_of(":=<");
    if (mark == std::string_view::npos) continue;
    const std::string key(line.substr(0, mark));
    std::string& value = line[mark] == '<'   ? requests[key].text
                         : line[mark] == '=' ? pod.metadata.labels[key]
                                             : pod.metadata.annotations[key];
    value = absl::StripPrefix(line.substr(mark + 1), " ");
  }
  std::vector<PodInfo> pods;
  for (const char* node : {"", "", "n"}) {
    pod.metadata.uid = pod.metadata.name = absl::StrCat("pod-", pods.size());
    pod.spec.node_name = node;
    pods.push_back(decode_pod(pod));
  }
  schedule_beside_others(pods);
  return pods.front().invalid.empty();
}

bool config(std::string_view text) {
  const absl::StatusOr<Config> read = parse_config(text, "config", context());
  CHECK(read.ok() || read.status().message().starts_with("config:")) << read.status();
  if (read.ok()) schedule(small_cluster(), *read);
  return read.ok();
}

// The nodes' file, a form feed, and the pods' file.
bool trace(std::string_view text) {
  const std::pair<std::string, std::string> files = absl::StrSplit(text, absl::MaxSplits('\f', 1));
  auto play = [&](bool fill) {
    return schedule_as_read(
        simulate::read_trace({"nodes", files.first}, {"pods", files.second}, fill, Name("model")));
  };
  return play(true) && play(false);
}

bool admission(std::string_view body) {
  const absl::StatusOr<std::string> answer = review_admission(body, {{"muster"}, /*adds_reference=*/true});
  if (answer.ok()) CHECK_OK(kube::Json::parse(*answer));
  return answer.ok();
}

// This reaches the JSON decoder of every kind.
bool manifests(std::string_view text) {
  static const int kFile = memfd_create("manifests", 0);
  PCHECK(ftruncate(kFile, 0) == 0 && pwrite(kFile, text.data(), text.size(), 0) == std::ssize(text));
  return schedule_as_read(simulate::read_manifests(std::vector{absl::StrCat("/proc/self/fd/", kFile)}));
}

}  // namespace

const std::map<std::string, Target, std::less<>>& targets() {
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  static const std::map<std::string, Target, std::less<>> kTargets = {
      {"admission", admission}, {"annotations", annotations}, {"cel", cel},           {"config", config},
      {"manifests", manifests}, {"protobuf", protobuf},       {"quantity", quantity}, {"trace", trace}};
  return kTargets;
}

}  // namespace muster::fuzz
