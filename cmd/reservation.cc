// The two containers of a reservation pod. Neither talks to the API server.

#include <csignal>
#include <fstream>
#include <memory>

#include <absl/strings/str_cat.h>

#include "cmd/subcommand.h"
#include "scheduler/controllers/gpu_identity.h"

namespace muster {
namespace {

absl::Status report_gpu(const std::string& file) {
  const absl::StatusOr<std::string> id =
      find_own_gpu(kube::Environment::of_process().variables["NVIDIA_VISIBLE_DEVICES"]);
  if (!id.ok()) return id.status();
  if (!(std::ofstream(file) << *id << std::flush))
    return absl::DataLossError(absl::StrCat("cannot write ", file));
  return print(*id + "\n");
}

// A container's first process gets no signal that it neither handles nor blocks.
absl::Status hold_gpu() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  if (absl::Status said = print("Holding this pod's GPU for the pods that share it\n"); !said.ok())
    return said;
  int received = 0;
  return absl::ErrnoToStatus(sigwait(&signals, &received), "cannot wait for a signal");
}

}  // namespace

void add_reservation(CLI::App& app, const Options& /*outer*/, Subcommands& subcommands) {
  const auto file = std::make_shared<std::string>("/dev/termination-log");
  CLI::App* report =
      app.add_subcommand("report-gpu", "In a reservation pod: write the ID of its GPU")->group("");
  report->add_option("--to", *file, "Where to write it")->type_name("FILE")->capture_default_str();
  subcommands.emplace_back(report, [file] { return report_gpu(*file); });
  subcommands.emplace_back(
      app.add_subcommand("hold-gpu", "In a reservation pod: sleep until SIGTERM")->group(""), hold_gpu);
}

}  // namespace muster
