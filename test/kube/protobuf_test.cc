// The protobuf reader on messages that are odd or damaged. test/cache checks it against a real API server.

#include "scheduler/kube/protobuf.h"

#include <catch2/catch_test_macros.hpp>

#include "scheduler/kube/reflector.h"
#include "test/support/fake_transport.h"
#include "test/support/manual_clock.h"

namespace muster::kube {
namespace {

constexpr const char* kProtobuf = "application/vnd.kubernetes.protobuf";

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}
std::string number_field(uint64_t number, int64_t value) { return varint(number << 3) + varint(value); }
std::string bytes_field(uint64_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}
std::string enveloped(const std::string& object) {
  return std::string("k8s\0", 4) + bytes_field(1, "") + bytes_field(2, object);
}

struct OnlyNamed {
  ObjectMeta metadata;

  void fields(auto& f) { f("metadata", 1, metadata); }
};

TEST_CASE("protobuf fields may come in any order, and those not asked for are skipped") {
  const std::string metadata =
      bytes_field(14, "one") + bytes_field(1, "old") + bytes_field(17, "\xff\xff") + varint(99 << 3 | 5) +
      "abcd" + bytes_field(11, bytes_field(1, "k") + bytes_field(2, "")) + bytes_field(14, "two") +
      number_field(7, -3) + bytes_field(8, number_field(1, 60)) + bytes_field(9, "") + bytes_field(1, "new");
  const ObjectMeta read =
      decode_body<OnlyNamed>(kProtobuf, enveloped(bytes_field(1, metadata))).value().metadata;
  CHECK(read.name == "new");
  CHECK(read.finalizers == std::vector<std::string>{"one", "two"});
  CHECK(read.labels == StringMap{{"k", ""}});
  CHECK(read.generation == -3);
  CHECK(read.creation_timestamp == absl::FromUnixSeconds(60));
  CHECK_FALSE(read.deletion_timestamp);
}

TEST_CASE("damaged protobuf is an error that names the field") {
  const std::string whole = enveloped(bytes_field(1, bytes_field(1, "name")));
  for (size_t size = 0; size < whole.size(); ++size)
    CHECK_FALSE(decode_body<OnlyNamed>(kProtobuf, whole.substr(0, size)).ok());
  for (const auto& [metadata, error] :
       {std::pair(number_field(1, 5), ".metadata.name: expected a string in protobuf"),
        {bytes_field(13, bytes_field(6, "x")),
         ".metadata.ownerReferences[0].controller: expected true or false in protobuf"},
        {varint(1 << 3 | 2) + varint(UINT64_MAX), ".metadata: expected a message in protobuf"},
        {varint(1 << 3 | 3), ".metadata: expected a message in protobuf"}}) {
    CHECK(decode_body<OnlyNamed>(kProtobuf, enveloped(bytes_field(1, metadata))).status().message() == error);
  }
}

TEST_CASE("a watch's frames may be cut anywhere") {
  test::ManualClock clock;
  test::FakeTransport transport(clock);
  std::vector<std::string> seen;
  const TypedReflector<OnlyNamed> reflector(
      transport, clock, {.path = "/api/v1/pods", .takes_protobuf = true},
      {.replace = [](const std::vector<OnlyNamed>&) {},
       .upsert = [&](const OnlyNamed& pod) { seen.push_back(pod.metadata.name); },
       .remove = [&](const ObjectMeta& gone) { seen.push_back("-" + gone.name); }});
  transport.open().finish(Response{200, kProtobuf, enveloped(bytes_field(1, bytes_field(2, "7")))});
  REQUIRE(transport.open("GET", "resourceVersion=7").request.takes_protobuf);
  const auto frame = [](const char* type, const std::string& name) {
    const std::string event = bytes_field(1, type) +
                              bytes_field(2, bytes_field(1, enveloped(bytes_field(1, bytes_field(1, name)))));
    return std::string{0, 0, static_cast<char>(event.size() >> 8), static_cast<char>(event.size())} + event;
  };
  const std::string long_name(300, '\n');
  const std::string stream = frame("ADDED", long_name) + frame("DELETED", "b");
  for (const char byte : stream) transport.open().write({&byte, 1});
  transport.open().write(stream);
  CHECK(seen == std::vector<std::string>{long_name, "-b", long_name, "-b"});
}

}  // namespace
}  // namespace muster::kube
