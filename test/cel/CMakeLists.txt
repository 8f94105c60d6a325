muster_test(test-cel muster_cel muster_launcher)
