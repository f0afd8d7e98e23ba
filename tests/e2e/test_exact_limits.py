"""A limit on ::response holds exactly, however many requests are made at once."""

import itertools
import json
import re
import subprocess
import threading
from collections import Counter

import pytest

from harness import BOX, PATIENCE, PROJECT, forbid, wait_until
from standin import Reply

RESPONSE = 'Box::Action::"http:request"::response'
IS_POST = 'context.input.method == "POST"'
THREE_POSTS = forbid("three_posts", "http:request", f"""{IS_POST} && temporal {{
    count_within(10m, {RESPONSE}{{ input.method: "POST", output.status: 200 }}) >= 3 }}""")

# Inside the box. start() sends a whole request, and finish() gives its status and text.
CLIENT = """
import http.client, json, os, ssl, sys
trust = ssl.create_default_context()
def start(method="POST", body=b"hello"):
    link = http.client.HTTPSConnection("127.0.0.1", int(os.environ["https_proxy"].split(":")[2]),
                                       context=trust)
    link.set_tunnel("chat.test")
    link.request(method, "/", body if method == "POST" else None,
                 {"Content-Type": "application/json"})
    return link
def finish(link):
    reply = link.getresponse()
    return reply.status, reply.read().decode()
def meet(word):
    print(word, flush=True)
    sys.stdin.readline()
"""


@pytest.fixture
def chat(box, serve):
    """It answers no POST until `chat.release` is set, and then with the next of `statuses`."""
    server = serve(box, "chat.test")
    server.release = threading.Event()
    server.statuses = itertools.repeat(200)

    def respond(request):
        if request.method != "POST":
            return Reply()
        server.release.wait(PATIENCE)
        return Reply(next(server.statuses))

    server.respond = respond
    yield server
    server.release.set()


def in_parallel(box, chat, count, in_flight, body=b"hello"):
    """Makes `count` posts, and a GET behind them, before the server answers any. Gives replies."""
    source = CLIENT + (f"links = [start(body={body!r}) for _ in range({count})]\n"
                       "meet(finish(start('GET'))[0])\n"
                       "print(json.dumps([finish(link) for link in links]))\n")
    with box.start('exec python3 -c "$0"', source) as run:
        try:
            assert run.stdout.readline() == "200\n"
            wait_until(lambda: len(posts(chat)) >= in_flight)
            assert len(posts(chat)) == in_flight
            assert box.decisions("http:request", "deny") == []
        finally:
            chat.release.set()
        return json.loads(run.communicate("\n", timeout=PATIENCE)[0])


def posts(chat):
    return [request for request in chat.requests if request.method == "POST"]


def statuses(replies):
    return Counter(status for status, _ in replies)


def test_fifty_parallel_posts_deliver_three_and_an_unrelated_request_passes_them(box, chat):
    box.policy += THREE_POSTS
    replies = in_parallel(box, chat, 50, in_flight=3)
    assert statuses(replies) == {200: 3, 403: 47}
    assert all("[policy: three_posts]" in text for status, text in replies if status == 403)
    assert len(posts(chat)) == 3
    assert {record["rule"] for record in box.decisions("http:request", "deny")} == {"three_posts"}


def test_later_posts_take_the_place_of_those_that_fail(box, chat):
    box.policy += THREE_POSTS
    chat.statuses = itertools.chain([500] * 5, itertools.repeat(200))
    assert statuses(in_parallel(box, chat, 20, in_flight=3)) == {500: 5, 200: 3, 403: 12}
    assert len(posts(chat)) == 8


def test_parallel_posts_stay_within_a_sum_of_body_sizes(box, chat):
    box.policy += forbid("bytes", "http:request", f"""temporal {{
        sum_within(n, 1h, {RESPONSE}{{ input.body_bytes: n }})
        + context.input.body_bytes > 4500 }} && {IS_POST}""")
    replies = in_parallel(box, chat, 20, in_flight=4, body=b"x" * 1000)
    assert statuses(replies) == {200: 4, 403: 16}
    assert sum(len(request.body) for request in chat.requests) == 4000


@pytest.mark.parametrize("status, next_post", [(200, 403), (500, 200)])
def test_a_client_that_hangs_up_is_counted_by_what_the_server_says(box, chat, status, next_post):
    box.policy += THREE_POSTS
    chat.statuses = itertools.chain([status] * 3, itertools.repeat(200))
    source = CLIENT + ("links = [start() for _ in range(3)]\n"
                       "meet('sent')\n"
                       "for link in links: link.close()\n"
                       "meet(finish(start('GET'))[0])\n"
                       "print(finish(start())[0])\n")
    with box.start('exec python3 -c "$0"', source) as run:
        try:
            assert run.stdout.readline() == "sent\n"
            wait_until(lambda: len(posts(chat)) == 3)
            run.stdin.write("\n")
            assert run.stdout.readline() == "200\n"
        finally:
            chat.release.set()
        assert run.communicate("\n", timeout=PATIENCE)[0] == f"{next_post}\n"
    assert len(posts(chat)) == 3 + (next_post == 200)


def test_the_manuals_budget_holds_for_parallel_charges(box, chat):
    table, rules = re.findall(r"^```\w+ fields\n(.*?)^```$",
                              (PROJECT / "docs/policy.md").read_text(), re.M | re.S)
    box.tables = table.replace("api.pay.example/v1/charges", "chat.test")
    box.policy += rules
    assert statuses(in_parallel(box, chat, 10, in_flight=3, body=b'{"amount": 3000}')) == {
        200: 3, 403: 7}
    shown = box.python(CLIENT + "for amount in 1001, -1, 1000:\n"
                       "    print(*finish(start(body=json.dumps({'amount': amount}))))\n")
    assert re.findall(r"daily_budget|no_negative_charges|^200", shown, re.M) == [
        "daily_budget", "no_negative_charges", "200"]
    assert len(posts(chat)) == 4


def test_validate_takes_the_fields_from_a_config(box):
    def validate(*arguments):
        result = subprocess.run([BOX, "policy", "validate", *arguments], env=box.env, text=True,
                                capture_output=True, timeout=PATIENCE)
        return result.returncode == 0, result.stdout + result.stderr

    box.tables = ('[gateway.fields.amount]\ndestinations = ["pay.test"]\n'
                  'from = "body.amount"\ntype = "Long"\n')
    box.policy += forbid("priced", "http:request", "context.input has fields.amount")
    box.save()
    policy = box.config_dir / "policy.dw"
    assert validate("--config", box.config)[0]
    assert validate(policy, "--config", box.config)[0]
    valid, shown = validate(policy)
    assert not valid and "`amount` is not declared" in shown and "--config FILE" in shown
    misspelt = box.write("other.dw", box.policy.replace("amount", "amout"))
    valid, shown = validate(misspelt, "--config", box.config)
    assert not valid and "did you mean `amount`?" in shown
    assert not box.dir.exists()
