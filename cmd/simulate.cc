#include "cmd/simulate.h"

#include <iostream>
#include <set>

#include <absl/log/globals.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include "plugins/registry.h"
#include "scheduler/simulate/csv.h"
#include "scheduler/simulate/manifests.h"
#include "scheduler/simulate/output.h"
#include "scheduler/simulate/trace.h"

namespace muster {
namespace {

// One line on a terminal's stderr, which appears only in a long run and is erased at its end.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (shown_) std::cerr << kErase;
  }

  void show(size_t arrived, size_t placed, size_t pods) {
    if (!on_terminal_ || absl::Now() < next_) return;
    std::cerr << kErase << arrived << " of " << pods << " pods have arrived, " << placed << " placed";
    shown_ = true;
    next_ = absl::Now() + absl::Milliseconds(200);
  }

 private:
  static constexpr const char* kErase = "\r\033[K";

  const bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  absl::Time next_ = absl::Now() + absl::Seconds(1);
  bool shown_ = false;
};

absl::StatusOr<simulate::Input> read_input(const SimulateOptions& options,
                                           const std::vector<ConfigDocument>& config_file,
                                           const ConfigContext& context) {
  if (!options.files.empty()) return simulate::read_manifests(options.files);
  const absl::StatusOr<Config> config = simulate::configure({}, config_file, context);
  if (!config.ok()) return config.status();
  const absl::StatusOr<simulate::File> nodes = simulate::load_file(options.nodes, simulate::kMaxCsvBytes);
  if (!nodes.ok()) return nodes.status();
  const absl::StatusOr<simulate::File> pods = simulate::load_file(options.pods, simulate::kMaxCsvBytes);
  if (!pods.ok()) return pods.status();
  return simulate::read_trace(*nodes, *pods, options.fill, config->sharing.gpu_model_label);
}

simulate::Result run_with_progress(const simulate::Input& input, const Config& config,
                                   const ConfigContext& context) {
  ProgressLine progress;
  const std::vector<Name> names(context.scheduler_names.begin(), context.scheduler_names.end());
  return simulate::run(
      input, policy_of(config, names), make_profiles(config),
      [&](size_t arrived, size_t placed) { progress.show(arrived, placed, input.pods.size()); });
}

}  // namespace

absl::Status run_simulate(const SimulateOptions& options) {
  if (options.files.empty() && options.nodes.empty()) {
    return absl::InvalidArgumentError(
        "simulate needs -f FILE, or --nodes=CSV and --pods=CSV; see `muster simulate --help`");
  }
  const bool compares = options.configs.size() > 1;
  if (compares && options.output == "json") {
    return absl::InvalidArgumentError("--output=json takes one --config; run it once for each");
  }
  // The decoders log a malformed object, which here is reported as an error with its line.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  const bool names_given = !options.scheduler_names.empty();
  const ConfigContext context{
      .plugins = plugin_traits(),
      .scheduler_names = names_given ? options.scheduler_names : std::vector<std::string>{"muster"},
      .names_given = names_given};
  std::vector<std::vector<ConfigDocument>> config_files;
  for (const std::string& path : options.configs) {
    absl::StatusOr<std::vector<ConfigDocument>> documents = simulate::load_config(path);
    if (!documents.ok()) return documents.status();
    config_files.push_back(*std::move(documents));
  }
  if (config_files.empty()) config_files.emplace_back();
  const absl::StatusOr<simulate::Input> input = read_input(options, config_files.front(), context);
  if (!input.ok()) return input.status();
  std::vector<Config> configs;
  for (const std::vector<ConfigDocument>& documents : config_files) {
    absl::StatusOr<Config> config = simulate::configure(*input, documents, context);
    if (!config.ok()) return config.status();
    configs.push_back(*std::move(config));
  }

  std::set<std::string> said;
  const auto say = [&](const std::vector<std::string>& notices) {
    for (const std::string& notice : notices) {
      if (said.insert(notice).second) std::cerr << "muster: " << notice << "\n";
    }
  };
  say(input->notices);
  std::vector<simulate::Result> results;
  for (const Config& config : configs) {
    say(config.notices);
    results.push_back(run_with_progress(*input, config, context));
    say(results.back().notices);
  }
  if (compares) {
    std::cout << simulate::as_comparison(results, options.configs, input->mode);
  } else {
    std::cout << (options.output == "json" ? simulate::as_json(results.front())
                                           : simulate::as_tables(results.front(), input->mode));
  }
  return std::cout.flush() ? absl::OkStatus() : absl::DataLossError("cannot write the result");
}

}  // namespace muster
