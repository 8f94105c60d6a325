// A throwaway certificate authority, for servers on loopback and for their clients.
#pragma once

#include <filesystem>
#include <string>

#include "test/launcher/process.h"

namespace muster::launcher {

// Two PEM files.
struct KeyPair {
  std::filesystem::path certificate;
  std::filesystem::path key;
};

class Authority {
 public:
  Authority();

  const std::filesystem::path& certificate() const { return root_.certificate; }

  // Valid for localhost, 127.0.0.1 and ::1.
  KeyPair issue_for_server();
  // Kubernetes reads the user from the common name, and a group from the organization.
  KeyPair issue_for_client(const std::string& user, const std::string& group = "");

 private:
  KeyPair issue(const std::string& subject, const Command& options);

  ScratchFolder folder_;
  int issued_ = 0;
  KeyPair root_;
};

}  // namespace muster::launcher
