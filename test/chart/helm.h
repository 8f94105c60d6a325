// Runs Helm, and other short commands that may fail, with no state but a scratch folder.
#pragma once

#include <string>

#include "test/launcher/process.h"
#include "test/paths/paths.h"

namespace muster::launcher {

struct Printed {
  int exit_code = 0;
  std::string text;
};

class Terminal {
 public:
  explicit Terminal(std::string kubeconfig = "/dev/null") : kubeconfig_(std::move(kubeconfig)) {}

  Printed run(Command command) {
    command.insert(command.begin(),
                   {"/usr/bin/env", "-i", "HOME=" + folder.path().string(), "KUBECONFIG=" + kubeconfig_});
    Process process(command, folder.path() / ("printed-" + std::to_string(++runs_)));
    const int exit_code = process.wait();
    return {exit_code, process.log()};
  }

  // `words` are a subcommand that takes a chart, and its flags. `values` is YAML.
  Printed helm(Command words, const std::string& ns, const std::string& release, const std::string& values) {
    words.insert(words.begin(), tool("helm"));
    words.insert(words.end(), {release, in_sources("deploy/chart"), "--namespace=" + ns,
                               "--values=" + folder.write("values.yaml", values).string()});
    return run(std::move(words));
  }

  ScratchFolder folder;

 private:
  std::string kubeconfig_;
  int runs_ = 0;
};

}  // namespace muster::launcher
