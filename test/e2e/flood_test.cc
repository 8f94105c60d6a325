// Slow, huge and many requests to the HTTPS port, beside scheduling and the Lease.

#include <atomic>
#include <deque>
#include <thread>

#include "test/launcher/raw_client.h"
#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

// Repeats `round` on a thread of its own, until it is destroyed or has gone on for longer than any test.
std::jthread again_and_again(auto round) {
  return std::jthread([round](const std::stop_token& stop) {
    const auto end = std::chrono::steady_clock::now() + 3 * kPatience;
    try {
      while (!stop.stop_requested() && std::chrono::steady_clock::now() < end) round();
    } catch (const std::runtime_error&) {
      return;  // muster has gone, which the test finds by itself.
    }
  });
}

TEST_CASE_METHOD(Scenario, "a flood of requests holds up neither gangs nor the Lease") {
  api.create_all(nodes(4, {.name = "n", .gpus = 8}));
  // It exits if one renewal takes longer than the deadline.
  Scheduler& muster =
      start({.flags = {"--authorization-always-allow-paths=/metrics,/status",
                       "--leader-elect-resource-name=flooded", "--leader-elect-lease-duration=6s",
                       "--leader-elect-renew-deadline=5s", "--leader-elect-retry-period=500ms"},
             .leader_elect = true});
  const auto ask = [port = muster.port()](const std::string& request) {
    return RawClient(port).send(request).read_to_end();
  };
  std::string burst;
  for (int i = 0; i < 400; ++i)
    burst += "GET /metrics HTTP/1.1\r\n\r\nGET /none HTTP/1.1\r\n\r\nGET /none HTTP/1.1\r\n\r\n";
  burst += "GET /status HTTP/1.0\r\n\r\n";
  std::atomic<bool> too_many = false;
  std::atomic<bool> too_large = false;

  std::vector<std::jthread> flood;
  flood.reserve(6);
  for (int i = 0; i < 4; ++i) {
    flood.push_back(again_and_again([&] {
      if (ask(burst).contains("past the limit of 500 requests a second")) too_many = true;
    }));
  }
  flood.push_back(again_and_again([&] {
    if (ask("POST /admit HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n" + std::string(8 << 20, 'x'))
            .contains("413"))
      too_large = true;
  }));
  flood.push_back(again_and_again([&] {
    std::deque<RawClient> slow;
    for (int i = 0; i < 100; ++i) slow.emplace_back(muster.port()).send("GET /metrics HT");
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }));
  await("the refusals", [&] { return too_many && too_large; });

  api.create_all(gang(32, {.name = "train", .gpus = 1}));
  expect({{.pods = "train", .bound = 32}});
  std::set<std::string> renewals;
  await("renewals for longer than the deadline", [&] {
    const Json lease = api.get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/flooded");
    renewals.insert(lease["spec"]["renewTime"].as_string());
    return renewals.size() > 11;
  });
  CHECK(muster.get("/livez").status == 200);
}

}  // namespace
}  // namespace muster::launcher
