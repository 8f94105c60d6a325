muster_test(test-browser muster_launcher muster_plugins muster_server muster_simulate)
# Catch2's status when every case is skipped, as they are with no browser.
set_tests_properties(test-browser PROPERTIES SKIP_RETURN_CODE 4)
