"""Rules on one value, with upstream's verdict on each. The differential test holds upstream to these too."""

TEXT = {"type": "string", "maxLength": 20}
INTEGER = {"type": "integer"}


def array(items, **more):
    return {"type": "array", "maxItems": 8, "items": items, **more}


PORT = {"type": "object", "required": ["name"], "properties": {"name": TEXT, "wait": TEXT | {"format": "duration"}}}
SET = array(INTEGER, **{"x-kubernetes-list-type": "set"})
PORTS = array(PORT, **{"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]})
SCHEMA = {
    "type": "object",
    "properties": {
        **dict.fromkeys(("text", "absent", "a-b", "if"), TEXT),
        "count": INTEGER,
        "ratio": {"type": "number"},
        "nothing": TEXT | {"nullable": True},
        "data": TEXT | {"format": "byte"},
        "at": {"type": "string", "format": "date-time"},
        "either": {"x-kubernetes-int-or-string": True, "maxLength": 5},
        "words": array(TEXT),
        "set": SET,
        "ports": PORTS,
        "labels": {"type": "object", "maxProperties": 4, "additionalProperties": TEXT},
        "free": {"x-kubernetes-preserve-unknown-fields": True},
    },
}
VALUE = {
    "text": "Grüße, world",
    "a-b": "x",
    "if": "y",
    "count": 7,
    "ratio": 2,
    "nothing": None,
    "data": "AAE=",
    "at": "2025-02-01T23:30:00.5-01:00",
    "either": "5%",
    "words": ["b", "a"],
    "set": [1, 2],
    "ports": [{"name": "a", "wait": "1w"}, {"name": "b", "wait": "90s"}],
    "labels": {"k": "v"},
    "free": {"a": 1},
}


def ruled(rules, schema=SCHEMA):
    return {**schema, "x-kubernetes-validations": [{"rule": rule} for rule in rules]}


HOLDING = [
    "self.set == [2, 1] && [2, 1] != self.set && (self.set + [2, 3]).size() == 3",
    "self.ports == [self.ports[1], self.ports[0]] && size(self.ports + self.ports) == 2",
    "!has(self.nothing) && has(self.labels.k) && self.a__dash__b == 'x' && self.__if__ == 'y'",
    "self.ports.all(port, port.wait > duration('1m')) && self.ports.exists(port, port.name == 'a')",
    "self.ports.map(port, port.wait).max() == duration('168h')",
    "self.words.exists_one(word, word == 'a') && self.words.filter(word, word < 'b') == ['a']",
    "self.words.all(i, word, self.words[i] == word) && self.labels.exists(key, value, key < value)",
    "self.labels.transformMapEntry(key, value, {value: key}) == {'v': 'k'}",
    "self.words.transformMap(i, word, i > 0, word) == {1: 'a'} && self.set.transformList(i, n, i + n) == [1, 3]",
    "self.?absent.orValue('a') == 'a' && self.labels[?'k'].hasValue() && [?self.?absent].size() == 0",
    "self.?count.optMap(n, n + 1) == optional.of(8) && self.words.last().hasValue()",
    "self.absent == 'a' || self.count in [7, 8] && 'a' in self.words && 'k' in self.labels",
    "(self.count > 6.5 ? self.text : self.words[0]).size() == 12",
    "type(self.either) == string && self.either.endsWith('%') && self.ratio / 4.0 == 0.5",
    "-self.count / 2 == -3 && -self.count % 2 == -1 && uint(self.count) - 1u == 6u",
    "self.data == b'\\x00\\001' && string(self.ratio * 1e6) == '2e+06'",
    "self.at.getDate() == 2 && self.at.getHours('-02:30') == 22 && self.at.getMilliseconds() == 500",
    "self.text.upperAscii().substring(2, 5) == 'üßE' && self.text.indexOf('e') == 4",
    "self.text.replace('o', '00').split(', ', 2)[1].startsWith('w0') && self.words.join('-') == 'b-a'",
    "self.text.matches('^G.*d$') && self.text.findAll('[a-z]*', 3) == ['', 'r', '']",
    "'%s %.1f %x %e'.format([self.words, 1234.5, 255, 0.5]).startsWith('[\"b\", \"a\"] 1,234.5 ff 5.000000\xd7')",
    "sets.equivalent(self.words, ['a', 'b', 'a']) && !self.words.isSorted() && self.set.sum() == 3",
    "url('https://u@[::1]:8/a b?x=1&x=2').getQuery()['x'].size() == 2 && !isURL('http://a b/')",
    "cidr('10.0.0.1/8').containsIP('10.9.0.1') && ip('ff12::1').isLinkLocalMulticast() && !isCIDR('::/01')",
    "quantity('1.5k').asInteger() == 1500 && !quantity('1000m').isInteger() && sign(quantity('-1')) == -1",
    "semver('1.0.0-2').isLessThan(semver('1.0.0-a')) && semver('v01.2', true).minor() == 2 && !isSemver('1.2')",
    "format.dns1123Label().validate(self.text).hasValue() && !format.named('other').hasValue()",
]

FAILING = {
    "self.count == 8": "failed rule",
    "self.absent == 'a'": "no such key: absent",
    "self.words[2] == 'a'": "index out of bounds: 2",
    "self.count / (self.count - 7) == 1": "division by zero",
    "self.count * 9223372036854775807 > 0": "integer overflow",
    "self.either > 1": "no such overload",
    "self.?absent.value() == ''": "optional.none() dereference",
    "int(self.text) == 1": "type conversion error from 'string' to 'int'",
    "self.set.filter(n, false).min() == 0": "min called on empty list",
}

REFUSED = {
    "self.count ==": "Syntax error",
    "self.count": "must evaluate to a bool",
    "self.either": "must evaluate to a bool",
    "self.count == 7.0": "no matching overload for '_==_' applied to '(int, double)'",
    "self.nothing == null": "no matching overload",
    "self.free.a == 1": "undefined field 'free'",
    "self.ports.all(port, port.nmae == 'a')": "undefined field 'nmae'",
    "self.ports.all(port, port.wait.endsWith('s'))": "no matching overload",
    "self.count.all(n, true)": "cannot be range of a comprehension",
    "self.words.sort() == []": "undeclared reference to 'sort'",
    "self.words.sortBy(word, word) == []": "undeclared reference to 'sortBy'",
    "self.text.reverse() == ''": "undeclared reference to 'reverse'",
    "quantity('1').sign() == 1": "no matching overload",
    "[1, 'a'].size() == 2": "expected type 'int' but found 'string'",
    "self.text.matches('(')": "invalid matches argument",
    "duration('1d') > duration('1h')": "invalid duration argument",
    "int('a') == 1": "program instantiation failed",
    "'%d'.format([self.text]) == ''": "cannot be used on string",
    "has(self)": "invalid argument to has() macro",
    "authorizer.path('/').check('get').allowed()": "undeclared reference to 'authorizer'",
}
