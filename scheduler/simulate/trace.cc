#include "scheduler/simulate/trace.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "config/messages.h"
#include "scheduler/cache/decode.h"
#include "scheduler/simulate/csv.h"

namespace muster::simulate {
namespace {

constexpr int64_t kMaxAmount = 1'000'000'000'000;
constexpr int64_t kMaxSeconds = 10'000'000'000;
constexpr int64_t kThousandths = 1000;
constexpr const char* kPodsPerNode = "1001";

wire::ResourceList row_resources(CsvReader& csv, std::string_view gpu_column) {
  const auto amount = [&](std::string_view column, std::string_view unit) {
    return kube::QuantityText{absl::StrCat(csv.number(column, 0, kMaxAmount).value_or(0), unit)};
  };
  return {{"cpu", amount("cpu_milli", "m")},
          {"memory", amount("memory_mib", "Mi")},
          {kGpuResources.front().str(), amount(gpu_column, "")}};
}

class TraceReader {
 public:
  TraceReader(bool fill, const Name& model_label) : fill_(fill), model_label_(model_label.str()) {}

  absl::Status read_nodes(const File& file) {
    CsvReader csv(file, {"sn", "cpu_milli", "memory_mib", "gpu"}, {"model"});
    std::vector<NodeInfo> nodes;
    name_lines_.clear();
    while (csv.next()) {
      wire::Node node{.metadata = {.name = unique_name(csv, "sn")},
                      .status = {.allocatable = row_resources(csv, "gpu")}};
      node.status.allocatable["pods"] = {kPodsPerNode};
      node.metadata.labels["kubernetes.io/hostname"] = node.metadata.name;
      if (const std::string model = csv.text("model"); !model.empty())
        node.metadata.labels[model_label_] = model;
      nodes.push_back(decode_node(node));
    }
    input_.objects.emplace_back(Replace<NodeInfo>{std::move(nodes)});
    return conclude(file, csv);
  }

  absl::Status read_pods(const File& file) {
    // The published trace has `qos` and `pod_phase`, which mean nothing to a scheduler.
    CsvReader csv(file, {"name", "cpu_milli", "memory_mib", "num_gpu"},
                  {"gpu_milli", "gpu_spec", "creation_time", "scheduled_time", "deletion_time", "queue",
                   "gang", "min_members", "priority", "qos", "pod_phase"});
    input_.mode = fill_                      ? Input::Mode::kFill
                  : csv.has("creation_time") ? Input::Mode::kReplay
                                             : Input::Mode::kSettle;
    name_lines_.clear();
    while (csv.next()) add_pod(csv);
    return conclude(file, csv);
  }

  Input finish() && {
    std::ranges::stable_sort(rows_, {}, [](const Row& row) { return row.pod.created; });
    for (Row& row : rows_) {
      if (!row.pod.gang_name.empty() && !sized_gangs_.contains(row.pod.gang_name))
        row.pod.min_members = gang_rows_[row.pod.gang_name];
      // Pods of one second stay in the file's order.
      row.pod.created -= absl::Nanoseconds(std::ssize(rows_) - std::ssize(input_.pods));
      input_.pods.push_back(std::move(row.pod));
      input_.durations.push_back(row.duration);
    }
    if (input_.mode == Input::Mode::kReplay && !input_.pods.empty())
      input_.start = input_.pods.front().created;
    input_.objects.emplace_back(Replace<BudgetInfo>{});
    input_.shares_gpus = true;
    input_.implied_queues.assign(queues_.begin(), queues_.end());
    return std::move(input_);
  }

 private:
  struct Row {
    PodInfo pod;
    absl::Duration duration = absl::InfiniteDuration();
  };

  absl::Status conclude(const File& file, const CsvReader& csv) {
    if (name_lines_.empty()) input_.notices.push_back(absl::StrCat(file.name, " has no rows"));
    if (!csv.unknown_columns().empty()) {
      const auto quote = [](std::string* out, const std::string& name) { out->append(in_quotes(name)); };
      input_.notices.push_back(absl::StrCat(file.name, ": skipped the unknown column(s) ",
                                            absl::StrJoin(csv.unknown_columns(), ", ", quote)));
    }
    return csv.status();
  }

  std::string unique_name(CsvReader& csv, std::string_view column) {
    const auto [first, is_new] = name_lines_.emplace(csv.text(column), csv.line());
    if (!is_new)
      csv.fail(column,
               absl::StrCat("duplicate ", in_quotes(first->first), ", first given on line ", first->second));
    if (absl::EqualsIgnoreCase(first->first, "total"))
      csv.fail(column, "this looks like a row of totals; remove or rename it");
    return first->first;
  }

  // A slip in a queue's or gang's name would quietly make a second one.
  std::string group_name(CsvReader& csv, const std::string& column) {
    std::string name = csv.text(column);
    if (name.empty()) return name;
    const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; };
    if (!std::ranges::all_of(name, is_allowed) || !absl::ascii_isalnum(name.front()) ||
        !absl::ascii_isalnum(name.back())) {
      csv.fail(column,
               absl::StrCat(
                   in_quotes(name),
                   " is no label value: use ASCII letters and digits, with '-', '_' or '.' between them"));
    }
    const std::string& first =
        spellings_.try_emplace({column, absl::AsciiStrToLower(name)}, name).first->second;
    if (first != name)
      csv.fail(column,
               absl::StrCat(in_quotes(name), " differs from ", in_quotes(first), " only in letter case"));
    return name;
  }

  void add_pod(CsvReader& csv) {
    const std::string name = unique_name(csv, "name");
    wire::Pod pod{
        .metadata = {.name = name, .namespace_name = "default", .uid = name, .creation_timestamp = kEpoch},
        .spec = {.containers = {{.resources = {row_resources(csv, "num_gpu")}}},
                 .priority = static_cast<int32_t>(csv.number("priority", INT32_MIN, INT32_MAX).value_or(0))}};
    require_models(csv.text("gpu_spec"), pod.spec);
    read_membership(csv, pod.metadata);
    read_share(csv, pod);
    Row& row = rows_.emplace_back(decode_pod(pod));
    if (input_.mode == Input::Mode::kReplay) read_times(csv, row);
  }

  static void read_share(CsvReader& csv, wire::Pod& pod) {
    const int64_t gpus = csv.number("num_gpu", 0, kMaxAmount).value_or(0);
    const bool has_gpus = gpus > 0;
    const int64_t share = csv.number("gpu_milli", 0, kThousandths).value_or(has_gpus ? kThousandths : 0);
    if (has_gpus && share == 0) csv.fail("gpu_milli", "is 0, yet num_gpu is not; a whole GPU is 1000");
    if (share == 0 || share == kThousandths) return;
    if (!has_gpus) csv.fail("gpu_milli", "asks for a part of a GPU, yet num_gpu is 0");
    pod.spec.containers.front().resources.requests.erase(kSharedGpu.str());
    pod.metadata.annotations["muster.scheduler/gpu-fraction"] = absl::StrCat(share, "m");
    if (gpus > 1) pod.metadata.annotations["gpu-fraction-num-devices"] = absl::StrCat(gpus);
  }

  void require_models(const std::string& models, wire::PodSpec& spec) const {
    wire::Requirement allowed{.key = model_label_, .op = "In"};
    for (const std::string_view model : absl::StrSplit(models, '|', absl::SkipWhitespace())) {
      allowed.values.emplace_back(absl::StripAsciiWhitespace(model));
    }
    if (!allowed.values.empty())
      spec.affinity.node.required.emplace().terms.push_back({.match_expressions = {allowed}});
  }

  void read_membership(CsvReader& csv, kube::ObjectMeta& metadata) {
    if (const std::string queue = group_name(csv, "queue"); !queue.empty()) {
      metadata.labels[kQueueLabel.str()] = queue;
      queues_.emplace(queue);
    }
    const Name gang(group_name(csv, "gang"));
    const std::optional<int64_t> minimum = csv.number("min_members", 0, INT32_MAX);
    if (gang.empty()) {
      if (minimum > 1) csv.fail("min_members", "the row names no gang");
      return;
    }
    metadata.labels[kGangLabel.str()] = gang.str();
    ++gang_rows_[gang];
    if (minimum.value_or(0) == 0) return;
    metadata.annotations[std::string(kMinMembersAnnotation)] = absl::StrCat(*minimum);
    sized_gangs_.insert(gang);
  }

  static void read_times(CsvReader& csv, Row& row) {
    const std::optional<int64_t> created = csv.number("creation_time", 0, kMaxSeconds);
    const std::optional<int64_t> scheduled = csv.number("scheduled_time", 0, kMaxSeconds);
    const std::optional<int64_t> deleted = csv.number("deletion_time", 0, kMaxSeconds);
    if (!created) return csv.fail("creation_time", "is empty");
    row.pod.created = kEpoch + absl::Seconds(*created);
    if (deleted) row.duration = absl::Seconds(*deleted - scheduled.value_or(*created));
    if (row.duration < absl::ZeroDuration())
      csv.fail("deletion_time", scheduled ? "is before scheduled_time" : "is before creation_time");
  }

  const bool fill_;
  const std::string model_label_;
  std::map<std::string, int> name_lines_;                                 // In the file being read.
  std::map<std::pair<std::string, std::string>, std::string> spellings_;  // By column and lower case.
  std::vector<Row> rows_;
  std::map<Name, int32_t> gang_rows_;
  std::set<Name> sized_gangs_;
  std::set<Name> queues_;
  Input input_;
};

}  // namespace

absl::StatusOr<Input> read_trace(const File& nodes, const File& pods, bool fill, const Name& model_label) {
  TraceReader reader(fill, model_label);
  absl::Status status = reader.read_nodes(nodes);
  if (status.ok()) status = reader.read_pods(pods);
  if (!status.ok()) return status;
  return std::move(reader).finish();
}

}  // namespace muster::simulate
