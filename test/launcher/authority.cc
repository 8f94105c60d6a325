#include "test/launcher/authority.h"

namespace muster::launcher {

Authority::Authority() {
  root_ = issue("/CN=muster-test-authority",
                {"-addext=basicConstraints=critical,CA:TRUE", "-addext=keyUsage=critical,keyCertSign"});
}

KeyPair Authority::issue_for_server() {
  return issue("/CN=localhost", {"-addext=subjectAltName=DNS:localhost,IP:127.0.0.1,IP:::1",
                                 "-addext=extendedKeyUsage=serverAuth"});
}

KeyPair Authority::issue_for_client(const std::string& user, const std::string& group) {
  return issue("/CN=" + user + (group.empty() ? "" : "/O=" + group), {"-addext=extendedKeyUsage=clientAuth"});
}

KeyPair Authority::issue(const std::string& subject, const Command& options) {
  const std::string stem = folder_.path() / std::to_string(issued_++);
  const KeyPair pair{.certificate = stem + ".crt", .key = stem + ".key"};
  Command command = {tool("openssl"),
                     "req",
                     "-x509",
                     "-config=/dev/null",
                     "-newkey=ec",
                     "-pkeyopt=ec_paramgen_curve:P-256",
                     "-noenc",
                     "-days=365",
                     "-subj=" + subject,
                     "-out=" + pair.certificate.string(),
                     "-keyout=" + pair.key.string()};
  command.append_range(options);
  if (!root_.key.empty()) {
    command.append_range(Command{"-CA=" + root_.certificate.string(), "-CAkey=" + root_.key.string()});
  }
  folder_.run(command);
  return pair;
}

}  // namespace muster::launcher
