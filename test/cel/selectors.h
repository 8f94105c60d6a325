// Selectors and what each gives for one GPU, which kube-scheduler and muster must agree on.
#pragma once

namespace muster::cel {

inline constexpr const char* kGpuJson = R"({
  "attributes": {
    "type": {"string": "gpu"}, "productName": {"string": "NVIDIA A100-SXM4-80GB"}, "index": {"int": 3},
    "migCapable": {"bool": true}, "cudaComputeCapability": {"version": "8.0.0"},
    "driverVersion": {"version": "550.54.15"}, "resource.kubernetes.io/pcieRoot": {"string": "pci0000:00"}},
  "capacity": {"memory": {"value": "80Gi"}}})";

// In these, `GPU` stands for device.attributes['gpu.nvidia.com'], and `MEMORY` for the memory capacity.
inline constexpr const char* kTrue[] = {
    // The forms that NVIDIA's driver documents.
    "device.driver == 'gpu.nvidia.com' && GPU.type == 'gpu'",
    "GPU.productName.lowerAscii().matches('^.*a100.*$')\n",
    "MEMORY.isGreaterThan(quantity('40Gi'))",
    "MEMORY.compareTo(quantity(\"40Gi\")) >= 0",
    "GPU.productName.lowerAscii().matches('^.*a100.*$')\n&&\n(GPU.index == 0 ||\n GPU.index == 3)",
    // The device.
    "GPU.migCapable",
    "GPU['index'] == 3 && device.attributes['resource.kubernetes.io'].pcieRoot == 'pci0000:00'",
    "device.attributes['other'].size() == 0 && size(device.capacity['other']) == 0",
    "has(GPU.index) && !has(GPU.pcieRoot) && !has(device.attributes['other'].index) && has(device.driver)",
    "'index' in GPU && 'gpu.nvidia.com' in device.attributes && !('other' in device.attributes)",
    "has(device.attributes.other) && device.attributes[?'other'].hasValue()",
    "device.attributes.size() == 2 && device.attributes.exists(d, 'pcieRoot' in device.attributes[d])",
    "cel.bind(d, device, d.driver == 'gpu.nvidia.com')",
    "cel.bind(device, {'x': 1}, device.x == 1)",
    "GPU.index != '3' && GPU.type != 3 && GPU.index == 3.0 && GPU.index == 3u && GPU.index != null",
    "type(GPU.index) in [int] && type(GPU.type) in [string] && !(type(GPU.type) in [bool])",
    // Literals.
    "0x1F == 31 && 0x1Fu == 31u && -0x10 == -16 && 010 == 10 && 1e3 == 1000.0 && .5 == 0.5 && 2.5E-1 == .25",
    "-9223372036854775808 < 9223372036854775807 && 18446744073709551615u > 0u && -.5 < 0.0",
    R"('\x41\101\u0041\U00000041' == "AAAA" && '\xe9' == 'é' && '\'\"\\\n'.size() == 4)",
    R"(r'\n' == '\\n' && R"\" == '\\' && r'''a'\b''' == "a'\\b" && '' == "")",
    "'''a\r\nb''' == 'a\\nb' && \"\"\"a\"b\"\"\" == 'a\"b'",
    "// Why.\r\ntrue // 'Because.\r\n&& '//' != ''\t// End",
    "[1, 2,] == [1, 2] && {'a': 1, 'b': 2,} == {'b': 2, 'a': 1} && [[1]] != [[2]] && [1] != [1, 1]",
    "{'a': 1, 'a': 2}.a == 2",
    // Operators.
    "1 + 2 * 3 == 7 && (1 + 2) * 3 == 9 && 7 - 2 - 1 == 4 && 8 / 2 / 2 == 2 && 1 -1 == 0 && 1--1 == 2",
    "-7 / 2 == -3 && -7 % 2 == -1 && -GPU.index == -3 && --GPU.index == 3 && 7u % 4u == 3u",
    "true || false && false",
    "!false == true && !!true && 1 < 2 == true && 1 + 1 in [2]",
    "(true ? 1 : true ? 2 : 3) == 1 && (false ? 1 : false ? 2 : 3) == 3 && (true ? .5 : 1.0) == .5",
    "1 < 1.5 && -1 < 0u && 2u >= 2 && 'a' < 'b' && 'b' <= 'b' && false < true && 1.0 / 0.0 > 1e308",
    "9223372036854775807 < 9223372036854775808u && 0.0 / 0.0 != 0.0 / 0.0",
    "'a' + 'b' == 'ab' && [1] + [2] == [1, 2] && 1.5 * 2.0 - 1.0 + 0.5 == 2.5",
    "[4, 5][1] == 5 && {1: 'a'}[1] == 'a' && {true: 1}[true] == 1 && 1 in {1: 2} && !(2 in {1: 2})",
    "GPU.missing == 1 || true",
    "true || GPU.missing == 1",
    "!(GPU.missing == 1 && false) && !(false && GPU.missing == 1) && (GPU.type || true)",
    "true ? true : GPU.missing == 1",
    // Macros.
    "[1, 2].all(x, x > 0) && [1, 2].exists(x, x == 2) && [1, 2].exists_one(x, x > 1) && [].all(x, false)",
    "![1, 2].exists_one(x, x > 0) && ![0, 1].all(x, 1 / x > 5) && [0, 1].exists(x, 1 / x == 1)",
    "[1, 2].map(x, x * 2) == [2, 4] && [1, 2].map(x, x > 1, -x) == [-2] && [1, 2].filter(x, x < 2) == [1]",
    "{'a': 1}.map(k, k) == ['a'] && {'a': 1}.all(k, v, k == 'a' && v == 1)",
    "[7].existsOne(i, v, v - i == 7)",
    "[1].all(x, [2].all(x, x == 2) && x == 1) && cel.bind(a, 1, cel.bind(a, a + 1, a) + a) == 3",
    "cel.bind(unused, GPU.missing, true)",
    // Optionals.
    "GPU.?missing.orValue(7) == 7 && GPU[?'index'].orValue(7) == 3 && GPU.?index.value() == 3",
    "!GPU.?missing.hasValue() && ![1][?1].hasValue() && [1][?0] == optional.of(1)",
    "!device.attributes[?'gpu.nvidia.com'].missing.hasValue() && has(device.?attributes.other)",
    "GPU.?missing.or(GPU.?index).value() == 3 && GPU.?index.orValue(GPU.missing) == 3",
    "GPU.?index.optMap(i, i + 1).value() == 4 && !GPU.?missing.optFlatMap(i, GPU.?index).hasValue()",
    "!optional.none().hasValue()",
    "!has(GPU.type.length) && !GPU.index.?length.hasValue()",
    // Conversions.
    "int('-12') == -12 && int('+1') == 1 && int(-2.9) == -2 && int(2u) == 2 && uint(2.9) == 2u",
    "uint('7') == 7u && double('1e2') == 100.0 && double(3) == 3.0 && bool('True') && !bool('0')",
    "string(-1) == '-1' && string(2u) == '2' && string(true) == 'true' && string('s') == 's'",
    "dyn(1) == 1.0",
    R"([1.0, 0.1, 123456.0, 1234567.0, 1e-5].map(x, string(x)) ==
       ['1', '0.1', '123456', '1.234567e+06', '1e-05'])",
    // Strings.
    "GPU.productName.contains('SXM') && GPU.productName.startsWith('NV') && GPU.productName.endsWith('GB')",
    "size('héé') == 3 && 'héllo'.substring(1, 3) == 'él' && 'hé'.substring(2) == '' && 'hé'.charAt(1) == 'é'",
    "'éaéa'.indexOf('a') == 1 && 'éaéa'.indexOf('a', 2) == 3 && 'éaéa'.lastIndexOf('a') == 3",
    "'ab'.indexOf('c') == -1 && 'ab'.indexOf('') == 0 && 'ab'.lastIndexOf('') == 2 && 'ab'.charAt(2) == ''",
    "'aba'.lastIndexOf('a', 1) == 0 && ''.indexOf('a') == -1 && ''.lastIndexOf('a') == -1",
    "'ab'.indexOf('a', 2) == -1 && 'ab'.indexOf('a', 9) == -1 && 'ab'.lastIndexOf('a', 2) == -1",
    "'ab'.indexOf('', 9) == 9",
    R"('Éa'.lowerAscii() == 'Éa' && 'éa'.upperAscii() == 'éA' && '\u00a0 a b\n'.trim() == 'a b')",
    "'a,b,'.split(',') == ['a', 'b', ''] && 'a,b,c'.split(',', 2) == ['a', 'b,c'] && ''.split(',') == ['']",
    "'aéc'.split('') == ['a', 'é', 'c'] && 'abc'.split('', 2) == ['a', 'bc'] && 'a'.split(',', 0) == []",
    "'aaa'.replace('a', 'b', 2) == 'bba' && 'aaa'.replace('aa', '') == 'a'",
    "'aé'.replace('', '-') == '-a-é-'",
    "' '.trim() == ''",
    // Patterns.
    R"(GPU.productName.matches('[AH]100') && matches('a1', r'^\w\d$') && 'a'.matches('') && 'a'.matches('b|'))",
    R"('H100'.matches('(?i)^h1') && !'AB'.matches('(?i:a)b') && !'A'.matches('(?i)[^a]'))",
    R"('B'.matches('a(?i)x|b') && !'aB'.matches('((?i)a)b') && '\u212a'.matches('(?i)k'))",
    R"('é'.matches('^.$') && '\r'.matches('.') && !'\n'.matches('.') && !'\v'.matches(r'\s'))",
    R"(!'a\n'.matches('a$') && !'\na'.matches('^a') && '\na\n'.matches('a') && 'ab'.matches(r'\Aab\z'))",
    R"('a b'.matches(r'\bb') && !'ab'.matches(r'\bb') && 'ab'.matches(r'a\B') && !'aé'.matches(r'a\B'))",
    R"(']'.matches('[]a]') && '-'.matches('[a-]') && '-'.matches(r'[\d-x]') && '}'.matches('}'))",
    R"('a.'.matches(r'^[[:alpha:]]\.$') && 'é'.matches(r'\W') && 'é'.matches('[à-ü]') && '['.matches('[[]'))",
    "'aaa'.matches('^a{2,3}$') && !'aaaa'.matches('^a{2,3}$') && 'aaa'.matches('^a{2,}?$')",
    "''.matches('a{0}')",
    "'abab'.matches('^(a|b*)*$') && 'a'.matches('^*a()+') && 'gpu'.matches('^' + GPU.type)",
    "!'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!'.matches('^(a+)+$')",
    // Lists and sets.
    "[1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && [2, 1].min() == 1 && [1, 2].max() == 2",
    "sets.contains([1, 2], [2]) && !sets.contains([1], [2]) && sets.equivalent([1, 1], [1])",
    "sets.intersects([GPU.type], ['mig', 'gpu']) && !sets.intersects([1], [])",
    // Quantities and versions.
    "MEMORY == quantity('81920Mi') && !(MEMORY == quantity('80G')) && MEMORY.isLessThan(quantity('1Ti'))",
    "MEMORY.asInteger() == 80 * 1024 * 1024 * 1024 && MEMORY.isInteger() && !quantity('1m').isInteger()",
    "quantity('1k').add(1).sub(quantity('500m')).sub(1).add(quantity('1')).asApproximateFloat() == 1000.5",
    "sign(quantity('-1m')) == -1 && sign(quantity('0')) == 0 && isQuantity('1e3') && !isQuantity('1GB')",
    "GPU.cudaComputeCapability == semver('8.0.0+x') && GPU.driverVersion.isGreaterThan(semver('550.9.0'))",
    "cel.bind(v, GPU.driverVersion, [v.major(), v.minor(), v.patch()]) == [550, 54, 15]",
    R"(cel.bind(v, ['1.0.0-2', '1.0.0-11', '1.0.0-a', '1.0.0-a.1', '1.0.0-b', '1.0.0'],
         [0, 1, 2, 3, 4].all(i, semver(v[i]).compareTo(semver(v[i + 1])) == -1)))",
    "['1.0', 'v1.0.0', '01.0.0', '1.0.0-01', '1.0.0-', '1.0.0+', '1..0', ' 1.0.0'].all(v, !isSemver(v))",
    "semver('v01.2', true) == semver('1.2.0') && isSemver('1.0.00-a+01', true) && !isSemver('1-a', true)",
    "GPU.driverVersion != '550.54.15' && GPU.driverVersion in [semver('550.54.15')]",
};

inline constexpr const char* kFalse[] = {
    "GPU.type == 'mig' && GPU.profile == '1g.5gb'",
    "GPU.productName in ['NVIDIA H100', 'NVIDIA H200']",
    "GPU.cudaComputeCapability.isLessThan(semver('8.0.0'))",
    "GPU.?profile.orValue('') == '1g.5gb'",
    "'8.0.0' == GPU.cudaComputeCapability",
    "false || false && true",
};

struct Failure {
  const char* selector;
  const char* message;
};

inline constexpr Failure kFailing[] = {
    {"GPU.missing == 1", "no such key: 'missing'"},
    {"device.capacity['other'].memory == quantity('1')", "no such key: 'memory'"},
    {"GPU.missing == 1 || false", "no such key: 'missing'"},
    {"true && GPU.missing == 1 && true", "no such key: 'missing'"},
    {"GPU.missing ? true : true", "no such key: 'missing'"},
    {"GPU.type", "expected a bool, got string"},
    {"GPU.type > 1", "'>' does not apply to string, int"},
    {"GPU.index + 1.0 > 0.0", "'+' does not apply to int, double"},
    {"GPU.driverVersion == '550.54.15'", "'==' does not apply to semver, string"},
    {"GPU.type.isLessThan(semver('1.0.0'))", "'isLessThan' does not apply to string, semver"},
    {"9223372036854775807 + 1 > 0", "integer overflow"},
    {"-9223372036854775808 / -1 > 0", "integer overflow"},
    {"-9223372036854775808 % -1 == 0", "integer overflow"},
    {"-(-9223372036854775808) > 0", "integer overflow"},
    {"18446744073709551615u * 18446744073709551615u > 0u", "integer overflow"},
    {"0u - 1u > 0u", "integer overflow"},
    {"uint(GPU.index - 4) > 0u", "integer overflow"},
    {"int(1e19) > 0", "integer overflow"},
    {"1 % 0 == 0", "division by zero"},
    {"0.0 / 0.0 < 1.0", "NaN has no order"},
    {"int(GPU.type) == 0", "cannot convert 'gpu' to int"},
    {"[1][1] == 1", "index out of range"},
    {"'ab'.substring(2, 1) == ''", "index out of range"},
    {"'ab'.indexOf('a', -1) == 0", "index out of range"},
    {"[1, 0].exists_one(x, 1 / x == 1)", "division by zero"},
    {"[1, 0].all(x, 1 / x == 1)", "division by zero"},
    {"GPU.?missing.value() == 1", "the optional has no value"},
    {"quantity('80GB') == MEMORY", "'80GB' is not a quantity"},
    {"quantity('1.5').asInteger() == 1", "the quantity is not a whole number"},
    {"semver('8.0').major() == 8", "'8.0' is not a semantic version"},
    {"'a'.matches(GPU.type + '(')", "the pattern 'gpu(' is not supported: it has an unmatched '('"},
};

}  // namespace muster::cel
