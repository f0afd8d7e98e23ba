"""Rules that read a value from inside a request."""

import json
import shlex

import pytest

from harness import PERMIT_ALL, forbid

AMOUNT = """
[gateway.fields.amount]
destinations = ["pay.test/v1/charges"]
method = "POST"
from = "body.amount"
type = "Long"
"""

DAILY_CAP = """
@id("daily_cap") @description("At most 10,000 cents a day.")
forbid (principal, action == Box::Action::"http:request", resource)
when { context.input has fields.amount }
when temporal {
  sum_within(a, 24h, Box::Action::"http:request"::response{ input.fields.amount: a })
    + context.input.fields.amount > 10000
};
"""

JSON = "-H 'Content-Type: application/json'"


def curl(body, options="", path="/v1/charges"):
    return (f"curl -s -o /dev/null -w '%{{http_code}} ' {options} -d {shlex.quote(body)} "
            f"'https://pay.test{path}';")


def as_json(amount):
    return curl(json.dumps({"currency": "usd", "amount": amount}), JSON)


def as_form(amount):
    return curl(f"currency=usd&amount={amount}")


@pytest.fixture
def payments(box, serve):
    box.policy = PERMIT_ALL + DAILY_CAP
    box.tables = AMOUNT
    return serve(box, "pay.test")


@pytest.mark.parametrize("charge", [as_json, as_form])
def test_a_days_payments_are_capped_by_their_sum(box, payments, charge):
    assert box.output(charge(6000) + charge(5000) + charge(4000)) == "200 403 200 "
    assert box.output(charge(1)) == "403 "  # In a new run.
    assert [b"6000" in request.body for request in payments.requests] == [True, False]
    assert b"4000" in payments.requests[1].body
    assert [denial["rule"] for denial in box.decisions(verdict="deny")] == ["daily_cap"] * 2


def test_parallel_payments_never_pass_the_cap(box, payments):
    statuses = box.output("".join(f"({as_form(3000)}) &" for _ in range(20)) + "wait").split()
    assert sorted(statuses) == ["200"] * 3 + ["403"] * 17
    assert len(payments.requests) == 3


def test_a_repeated_missing_or_ill_typed_amount_is_refused(box, payments):
    doubtful = [
        curl('{"amount": 1, "amount": 9000}', JSON),
        curl("amount=1&amount=9000"),
        curl("amount=1", path="/v1/charges?amount=9000"),
        curl('{"currency": "usd"}', JSON),
        curl("currency=usd"),
        curl('{"amount": "9000"}', JSON),
        curl("amount=9e3", "-H 'Transfer-Encoding: chunked'"),
    ]
    assert box.output("".join(doubtful)) == "403 " * len(doubtful)
    assert payments.requests == []
    assert {denial["rule"] for denial in box.decisions(verdict="deny")} == {"enforcement:field"}
    assert "`amount` is given more than once" in box.output(
        "curl -s -d 'amount=1&amount=2' https://pay.test/v1/charges")

    chunked = curl("amount=9000", "-H 'Transfer-Encoding: chunked'")
    assert box.output(chunked + curl("reason=late", path="/v1/refunds")) == "200 200 "
    assert [request.body for request in payments.requests] == [b"amount=9000", b"reason=late"]


def test_a_body_too_long_to_search_is_refused(box, payments):
    box.write("long", "amount=1&note=" + "x" * (1 << 20))
    box.write("short", "amount=1&note=" + "x" * 1000000)
    assert box.output(curl("@long") + curl("@short")) == "403 200 "
    assert [len(request.body) for request in payments.requests] == [1000014]


def test_rules_read_strings_and_flags_from_the_query_and_headers(box, serve):
    server = serve(box, "pay.test")
    box.tables = "".join(
        f'[gateway.fields.{name}]\ndestinations = ["pay.test"]\nfrom = "{source}"\n'
        f'type = "{kind}"\n'
        for name, source, kind in [("live", "query.live", "Bool"),
                                   ("account", "header.X-Account", "String")])
    box.policy = PERMIT_ALL + forbid(
        "no_live_main", "http:request",
        "context.input has fields.live && context.input has fields.account && "
        'context.input.fields.live && context.input.fields.account == "main"')
    assert box.output("".join(
        curl("a=b", f"-H 'X-Account: {account}'", f"/?live={live}")
        for account, live in [("main", "true"), ("main", "false"), ("spare", "true")])
    ) == "403 200 200 "
    assert [request.path for request in server.requests] == ["/?live=false", "/?live=true"]
