muster_test(test-server muster_server muster_launcher)
