"""Scalars near their edges, and ways to damage text."""

import re

CONSTRUCTORS = {"decimal": "decimal", "ipaddr": "ip",
                "datetime": "datetime", "duration": "duration"}
TAG_KEYS = ["a", "b", "", "é"]
STRINGS = TAG_KEYS + ["ab", "aab", "abab", "a*b", "*", "a\\b", "'\"", "\n\t\r", "\0", "日本😀"]
SMALL = [0, 1, -1, 2, 3, 7, -7, 1000]
LARGE = [2**63 - 1, 2**63 - 2, -2**63, 1 - 2**63, 2**62, -2**62, 2**32, 3037000500]
WELL_FORMED = {
    "decimal": """0.0 -0.0 1.0 1.00 1.5 -1.5 -0.5 0.0001 -0.0001 00.10 12.3456 1.4999
        922337203685477.5807 -922337203685477.5808""".split(),
    "ipaddr": """127.0.0.1 127.0.0.1/32 127.0.0.0/8 127.0.0.1/7 10.1.2.3 10.1.2.3/24 10.1.2.0/24
        10.0.0.0/8 0.0.0.0/0 224.0.0.1 224.0.0.0/4 224.0.0.0/3 239.255.255.255 240.0.0.0 ::1
        ::1/127 :: ::/0 ff00::/8 ff02::1 ff00::/7 FF02::0001 1:2:3:4:5:6:7:8 1:2:3:4:5:6:7::
        ::ffff:7f00:1 1:2::/33 ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff/128""".split(),
    "datetime": """1970-01-01 1969-12-31 1969-12-31T23:59:59.999Z 2024-02-29 2000-02-29
        2024-02-29T00:00:00Z 2024-02-28T23:00:00-0100 2024-02-29T12:34:56.789+2359 0000-01-01
        0000-01-01T00:00:00+2359 9999-12-31T23:59:59.999-2359 1900-02-28T10:30:00Z""".split(),
    "duration": """0ms -0d 1ms -1ms 1s 1000ms 59s999ms -90m 1h 60m 1d -1d 24h 1d2h3m4s5ms -1d1ms
        007h 9223372036854775807ms -9223372036854775808ms 106751991167d -106751991167d
        106751991167d7h12m55s807ms -106751991167d7h12m55s808ms""".split(),
}
ILL_FORMED = {
    "decimal": """1 1. .5 +1.0 1.00000 1e3 --1.0 1.-5 -.5 922337203685477.5808 ١.٠
        -922337203685477.5809 99999999999999999999.0""".split(),
    "ipaddr": """1.2.3 1.2.3.256 01.2.3.4 1.2.3.4/33 1.2.3.4/ 1.2.3.4/08 1.2.3.4/00 1.2.3.4/+8
        ::1/129 ::ffff:1.2.3.4 1::2::3 :::1 00001:: fe80::1%1 [::1] 1:2:3:4:5:6:7:8:9
        1:2:3:4::5:6:7:8 1.2.3.4/8/8""".split(),
    "datetime": """2023-02-29 1900-02-29 2024-04-31 2024-00-10 2024-01-00 2024-13-01 2024-1-1
        2024-01-01T 2024-01-01Z 2024-01-01T00:00:00 2024-01-01T24:00:00Z 2016-12-31T23:59:60Z
        2024-01-01T00:00:00.1Z 2024-01-01T00:00:00+2400 2024-01-01T00:00:00+0060
        2024-01-01T00:00:00+01:00 2024-01-01t00:00:00z 10000-01-01""".split(),
    "duration": """- 1 d 1w 1s1m 1h1h 1.5h +1h 1d-1h 1H 1ms1s 9223372036854775808ms 106751991168d
        -9223372036854775809ms 106751991167d8h 18446744073709551616ms""".split(),
}
ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", "\0": r"\0", "\\": r"\\", '"': r"\""}
ODD_STRINGS = [f'"a{each}b"' for each in r"""\* \x2a \u{2a} \x7f \x80 \x4 \xZZ \q \u{} \u{d800}
    \u0041 \u{110000} \u{10FFFF} \u{0000041} \u{4_1} \u{_41} \u{41 \' \\* \é""".split()
               + ["\n", "\r", "\\\n  ", "\t"]]
TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\w+|::|[=!<>]=|&&|\|\||\S')


def escape(rng, char):
    roll = rng.random()
    if roll < 0.04:
        return f"\\u{{{ord(char):x}}}"
    if roll < 0.08 and ord(char) < 128:
        return f"\\x{ord(char):02X}"
    return ESCAPES.get(char, char)


def quote(rng, text):
    return '"' + "".join(escape(rng, char) for char in text) + '"'


def pattern(rng):
    if rng.random() < 0.5:
        return '"' + "".join(rng.choices(["a", "b", "*", "*", r"\*"], k=rng.randint(0, 4))) + '"'
    return '"' + "".join(rng.choice(["*", "*" + escape(rng, char)]) if rng.random() < 0.3
                         else escape(rng, char) for char in rng.choice(STRINGS)) + '"'


def doubtful(rng, kind):
    """Text for a constructor, which it is likely to refuse."""
    if rng.random() < 0.4:
        return rng.choice(ILL_FORMED[kind] + [""])
    text = rng.choice(WELL_FORMED[kind])
    at = rng.randint(0, len(text))
    fresh = rng.choice(["", rng.choice(text), rng.choice("0123456789"), rng.choice("-+.:/ \n\0")])
    return text[:at] + fresh + text[at + rng.randrange(2):]


def json_value(rng, kind):
    """JavaScript's numbers keep Longs small here. Policies spell out the large ones."""
    if kind in CONSTRUCTORS:
        return {"__extn": {"fn": CONSTRUCTORS[kind], "arg": rng.choice(WELL_FORMED[kind])}}
    return rng.choice({"Bool": [True, False], "Long": SMALL + [2**52], "String": STRINGS}[kind])


def damage(rng, text, vocabulary):
    """Drops, repeats, swaps, replaces or inserts one token."""
    tokens = TOKEN.findall(text)
    at = rng.randrange(len(tokens))
    alike = [each for each in tokens + vocabulary if each[0].isalpha() == tokens[at][0].isalpha()]
    fresh = rng.choice(rng.choice([vocabulary, alike]))
    pair = tokens[at:at + 2]
    tokens[at:at + 2] = rng.choice([pair[1:], pair[:1] + pair, pair[::-1], [fresh] + pair,
                                    [fresh] + pair[1:], [fresh] + pair[1:], [fresh] + pair[1:]])
    return " ".join(tokens)
