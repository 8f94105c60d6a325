// `muster simulate`: reads the files, runs the engine on them, and prints what it decided.

#include <iostream>
#include <set>

#include <absl/log/globals.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include "cmd/subcommand.h"
#include "plugins/registry.h"
#include "scheduler/simulate/csv.h"
#include "scheduler/simulate/manifests.h"
#include "scheduler/simulate/output.h"
#include "scheduler/simulate/report.h"
#include "scheduler/simulate/trace.h"

namespace muster {
namespace {

constexpr const char* kSimulateExamples = R"(What would muster do with this cluster, and with one more job?

  kubectl get nodes,namespaces,pods,priorityclasses,runtimeclasses,pdb,pv,pvc -A -o json > cluster.json
  muster simulate -f cluster.json -f job-pods.yaml

docs/simulate.md lists the kinds that it reads, and the columns of a trace.)";

struct SimulateOptions {
  std::vector<std::string> files;
  std::string nodes;
  std::string pods;
  bool fill = false;
  std::vector<std::string> configs;
  std::vector<std::string> scheduler_names;
  std::string output;
  std::optional<std::string> report;
};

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

absl::Status run_simulate(const SimulateOptions& options) {
  if (options.files.empty() && options.nodes.empty()) {
    return absl::InvalidArgumentError(
        "simulate needs -f FILE, or --nodes=CSV and --pods=CSV; see `muster simulate --help`");
  }
  const bool compares = options.configs.size() > 1;
  if (compares && options.output == "json") {
    return absl::InvalidArgumentError("--output=json takes one --config; run it once for each");
  }
  if (options.report) {
    if (absl::Status status = simulate::check_report_path(*options.report); !status.ok()) return status;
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
    if (config.telemetry || !extenders_of(config).empty())
      say(
          {"a simulation reads no telemetry and calls no extenders, so it may use nodes that they would "
           "refuse"});
    results.push_back(run_with_progress(*input, config, context));
    say(results.back().notices);
  }
  if (compares) {
    std::cout << simulate::as_comparison(results, options.configs, input->mode);
  } else {
    std::cout << (options.output == "json" ? simulate::as_json(results.front())
                                           : simulate::as_tables(results.front(), input->mode));
  }
  if (!std::cout.flush()) return absl::DataLossError("cannot write the result");
  if (!options.report) return absl::OkStatus();
  const std::vector<std::string> titles =
      options.configs.empty() ? std::vector<std::string>{"default config"} : options.configs;
  const std::string source =
      absl::StrJoin(options.files.empty() ? std::vector{options.nodes, options.pods} : options.files, ", ");
  return simulate::write_report(*options.report, simulate::as_report(results, titles, input->mode, source));
}

}  // namespace

void add_simulate(CLI::App& app, const Options& outer, Subcommands& subcommands) {
  const auto values = std::make_shared<SimulateOptions>();
  SimulateOptions& options = *values;
  CLI::App& command = *app.add_subcommand("simulate", "Schedule manifests or a trace, with no cluster");
  command.footer(kSimulateExamples);
  CLI::Option* files = command
                           .add_option("-f,--filename", options.files,
                                       "Manifests or kubectl dumps, in YAML or JSON; - is standard input")
                           ->type_name("FILE");
  CLI::Option* nodes = command.add_option("--nodes", options.nodes, "A trace's nodes")->type_name("CSV");
  CLI::Option* pods = command.add_option("--pods", options.pods, "A trace's pods")->type_name("CSV");
  nodes->needs(pods)->excludes(files);
  pods->needs(nodes)->excludes(files);
  command
      .add_flag("--fill", options.fill,
                "Pods arrive in file order, never leave, and are dropped if they do not fit")
      ->needs(pods);
  command.add_option("--config", options.configs, "Queues, shards and plugins; give it twice to compare")
      ->allow_extra_args(false)
      ->type_name("FILE");
  add_names(command, "--scheduler-name", options.scheduler_names,
            "Schedule pods whose schedulerName is one of these")
      ->default_str("muster");
  add_output(command, options.output);
  command.add_option("--report", options.report, "Also write one HTML file with plots")->type_name("FILE");
  subcommands.emplace_back(&command, [values, &outer] {
    if (!outer.config_file.empty()) values->configs.insert(values->configs.begin(), outer.config_file);
    if (values->scheduler_names.empty()) values->scheduler_names = outer.scheduler_names;
    return run_simulate(*values);
  });
}

}  // namespace muster
