"""A box with no AWS keys in it makes requests whose signatures botocore accepts."""

import hashlib
import json
import os
import re
import subprocess
import time
from dataclasses import replace

import pytest
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import descendants, forbid, process_table, wait_until
from standin import Reply, StandIn
from test_credentials import assert_nowhere

STATIC = Credentials("MADEUPSTATICID", "made-up/static+secret")
SESSION = Credentials("MADEUPSESSIONID", "made-up/session+secret", "made-up/session+token==")
RENEWED = Credentials("MADEUPRENEWEDID", "made-up/renewed+secret", "made-up/renewed+token==")
KNOWN = {keys.access_key: keys for keys in (STATIC, SESSION, RENEWED)}
EVERY_KEY = [text for keys in KNOWN.values() for text in keys.get_frozen_credentials()[:3] if text]
SIGN_ON = "made-up-sign-on-token"

AWS = "/usr/bin/aws"
SIGNED = 'curl -sS --aws-sigv4 aws:amz:eu-west-1:logs -u "$AWS_ACCESS_KEY_ID:none"'
CALL = f"{SIGNED} -d {{}} https://logs.test/"
GROUPS = b'{"logGroups":[{"logGroupName":"first"}]}\n'


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def verify(request):
    """Gives the keys and the scope of a good signature, and the content that it covers."""
    key_id, region, service, names, signature = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/(.+)/(.+)/aws4_request, "
        r"SignedHeaders=(.+), Signature=(.+)", request.headers["authorization"]).groups()
    keys, headers = KNOWN[key_id], {name: request.headers[name] for name in names.split(";")}
    assert {name for name in request.headers if name.startswith("x-amz-")} | {"host"} <= {*headers}
    assert headers.get("x-amz-security-token") == keys.token
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(keys, service, region)
    copy = AWSRequest(request.method, f"https://{headers['host']}{request.path}", headers)
    moment = copy.context["timestamp"] = headers["x-amz-date"]
    canonical = signer.canonical_request(copy)
    assert signature == signer.signature(signer.string_to_sign(copy, canonical), copy)

    payload, content = headers["x-amz-content-sha256"], request.body
    if payload == "STREAMING-AWS4-HMAC-SHA256-PAYLOAD":
        rest, content, data = content, b"", None
        while data != b"":
            line, _, rest = rest.partition(b"\r\n")
            size, given = line.decode().split(";chunk-signature=")
            data, rest = rest[:int(size, 16)], rest[int(size, 16) + 2:]
            signature = signer.signature("\n".join([
                "AWS4-HMAC-SHA256-PAYLOAD", moment, signer.credential_scope(copy), signature,
                sha256(b""), sha256(data)]), copy)
            assert given == signature
            content += data
    else:
        assert payload in ("UNSIGNED-PAYLOAD", sha256(content))
    return keys, f"{region}/{service}", content


@pytest.fixture
def service(box, serve):
    """service(name) answers only good signatures, and lists them in `accepted`."""
    def start(name, body=GROUPS):
        def respond(request):
            server.accepted.append(verify(request))
            return Reply(body=body)

        server = serve(box, name)
        server.accepted, server.respond = [], respond
        return server

    box.agent_env["AWS_EC2_METADATA_DISABLED"] = "true"
    box.agent_env["AWS_MAX_ATTEMPTS"] = "1"
    box.env["PATH"] = "/usr/bin:/bin"
    box.tables += ('[egress.aws]\ndestinations = ["logs.test", "*.s3.test"]\n'
                   'secret.ref = "aws://dev"\n')
    return start


@pytest.fixture
def logs(service):
    return service("logs.test")


def signers(server):
    return [keys for keys, _, _ in server.accepted]


def store(box, keys, profile="dev"):
    box.write("~/.aws/credentials",
              f"[{profile}]\naws_access_key_id = {keys.access_key}\n"
              f"aws_secret_access_key = {keys.secret_key}\n"
              + (f"aws_session_token = {keys.token}\n" if keys.token else ""))


def configure(box, settings=""):
    box.write("~/.aws/config", f"[profile dev]\nregion = eu-west-1\n{settings}\n")


def in_seconds(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))


def call_until(running, server, keys):
    """`running` makes a call for each line that it is sent."""
    def call():
        running.stdin.write("\n")
        assert running.stdout.readline() == GROUPS.decode()
        return signers(server)[-1] is keys

    wait_until(call)


def test_the_aws_cli_lists_log_groups_and_uploads_with_no_keys_in_the_box(box, service, logs):
    bucket = service("bucket.s3.test", body=b"")
    store(box, SESSION)
    configure(box)
    box.env["AWS_SECRET_ACCESS_KEY"] = STATIC.secret_key
    content = os.urandom(3 << 20)
    box.write("object", content)
    box.write("client.conf", "[default]\ns3 =\n  addressing_style = virtual\n")
    result = box.run(f"""
        {AWS} --endpoint-url https://logs.test logs describe-log-groups --output text
        AWS_CONFIG_FILE=client.conf {AWS} --endpoint-url https://s3.test \
            s3 cp --only-show-errors object 's3://bucket/a b//é+(1).bin' || exit
        env; cat /proc/*/environ ~/.aws/credentials; ! echo x >> ~/.aws/config""")
    assert result.returncode == 0 and result.stdout.startswith("LOGGROUPS\tfirst\n"), result
    assert logs.accepted == [(SESSION, "eu-west-1/logs", b"{}")]
    assert bucket.accepted == [(SESSION, "eu-west-1/s3", content)]
    assert bucket.requests[0].path == "/a%20b//%C3%A9%2B%281%29.bin"
    with pytest.raises(AssertionError):
        verify(replace(bucket.requests[0], path="/other"))
    assert_nowhere(box, result, *EVERY_KEY)


def test_unsigned_undeclared_and_chunk_signed_payloads(box, service):
    bucket = service("bucket.s3.test")
    store(box, STATIC)
    parts = [os.urandom(70000), b"end", b""]
    box.write("plain", b"".join(parts))
    box.write("chunks", b"".join(b"%x;chunk-signature=%s\r\n%s\r\n" % (len(part), b"0" * 64, part)
                                 for part in parts))
    box.output("""
        put() { curl -sSf 'https://bucket.s3.test/key?b=x+y&a' "$@" -H \
            'Authorization: AWS4-HMAC-SHA256 Credential=a/1/auto/s3/aws4_request' || exit; }
        for version in --http1.1 --http2; do
            put $version -T plain -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD'
            put $version -T - < plain
            put $version -T chunks -H 'x-amz-content-sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD'
        done""")
    assert bucket.accepted == [(STATIC, "auto/s3", b"".join(parts))] * 6


def test_what_cannot_be_signed_or_is_forbidden_reaches_no_server(box, logs):
    store(box, STATIC)
    box.policy += forbid("no_admin", "http:request", 'context.input.path == "/admin"')
    box.output(f"curl -s https://logs.test/; {CALL}?X-Amz-Signature=0; {CALL}admin; {CALL}")
    assert [record["rule"] for record in box.decisions("http:request", "deny")] == [
        "enforcement:signing", "enforcement:signing", "no_admin"]
    assert len(logs.requests) == 1 and signers(logs) == [STATIC]


@pytest.mark.parametrize("status", [200, 403])
def test_an_echoed_session_token_is_scrubbed(box, logs, status):
    store(box, SESSION)
    logs.respond = lambda request: Reply(status, request.headers["x-amz-security-token"].encode())
    assert box.output(CALL) == "[REDACTED]"


def test_keys_that_change_in_the_file_are_picked_up(box, logs):
    store(box, STATIC)
    with box.start(f"while read; do {CALL}; done") as running:
        call_until(running, logs, STATIC)
        store(box, SESSION)
        call_until(running, logs, SESSION)


def printed(keys, seconds):
    return json.dumps({"Version": 1, "AccessKeyId": keys.access_key, "SessionToken": keys.token,
                       "SecretAccessKey": keys.secret_key, "Expiration": in_seconds(seconds)})


def test_a_credential_process_is_run_again_only_as_its_keys_expire(box, logs):
    script = box.write("~/.aws/fetch", '#!/bin/sh\ncd ~/.aws; echo >> runs; cat next; '
                       "cp later next\n", 0o755)
    configure(box, f"credential_process = {script}")
    box.write("~/.aws/later", printed(RENEWED, 3600))
    with box.start(f"echo; while read; do {CALL}; done") as running:
        running.stdout.readline()
        box.write("~/.aws/next", printed(SESSION, 6))
        for keys in (SESSION, RENEWED, RENEWED):
            call_until(running, logs, keys)
    assert (box.home / ".aws/runs").read_text() == "\n\n"


def test_the_box_cannot_read_or_change_what_the_helper_runs(box, logs):
    text = f"#!/bin/sh\necho '{printed(SESSION, 3600)}'\n"
    script = box.write("tools/fetch", text, 0o755)
    configure(box, f"credential_process = {script}")
    box.env["PATH"] = f"{box.workspace}/tools:/usr/bin:/bin"
    result = box.run("cat tools/fetch; tools/fetch; echo x > tools/fetch; mv tools old;"
                     f"touch tools/other; {CALL}")
    assert result.stdout == GROUPS.decode() and signers(logs) == [SESSION]
    assert script.read_text() == text and (box.workspace / "tools/other").exists()
    assert "an AWS profile uses" in result.stderr
    assert_nowhere(box, result, *EVERY_KEY)


def test_the_helper_takes_no_program_from_where_the_box_can_write(box, logs):
    box.write("~/.aws/keys", printed(SESSION, 3600))
    configure(box, "credential_process = cat ~/.aws/keys")
    box.write("bin/cat", f"#!/bin/sh\ntouch {box.workspace}/ran\n", 0o755)
    box.env["PATH"] = f"{box.workspace}/bin:/usr/bin:/bin"
    box.output(CALL)
    assert signers(logs) == [SESSION] and not (box.workspace / "ran").exists()


@pytest.mark.parametrize("ending, cause", [("exit 3", "ended with status 3"),
                                           ("exit 0", "is not a JSON object"),
                                           ("yes", "printed more than")])
def test_a_failing_process_is_explained_without_its_output(box, logs, ending, cause):
    key = SESSION.secret_key
    script = box.write("~/.aws/fetch", f"#!/bin/sh\necho {key}; echo {key} >&2; {ending}\n", 0o755)
    configure(box, f"credential_process = {script}")
    result = box.run(CALL + " -w '%{http_code}'")
    assert cause in result.stdout and cause in result.stderr and result.stdout.endswith("502")
    assert logs.requests == []
    assert_nowhere(box, result, key)


def test_the_helper_and_its_programs_end_with_the_box(box, logs):
    configure(box, "credential_process = sleep 600; true")
    with box.start(CALL) as running:
        wait_until(lambda: "sleep" in descendants(running.pid).values())
        below = descendants(running.pid)
        running.kill()
    assert "box-aws" in below.values()
    wait_until(lambda: not below.keys() & process_table().keys())


@pytest.mark.parametrize("settings, cause", [
    (None, "it is not there"),
    ("role_arn = a\ncredential_source = Environment", "would take keys from the machine"),
    ("role_arn = a\nsource_profile = absent", "its source_profile `absent`"),
])
def test_an_unusable_profile_stops_the_start_despite_other_keys(box, logs, settings, cause):
    store(box, STATIC, "default")
    box.env.update(AWS_ACCESS_KEY_ID=STATIC.access_key, AWS_SECRET_ACCESS_KEY=STATIC.secret_key)
    if settings:
        configure(box, settings)
    result = box.run("touch ran")
    assert result.returncode == 1 and cause in result.stderr
    assert not (box.workspace / "ran").exists()
    assert_nowhere(box, result, *EVERY_KEY)


@pytest.fixture
def issuer(box):
    """Stands in for STS and single sign-on, for the AWS CLI that the helper runs.

    Debian's is too old to take their addresses from a setting, but prefers rules in ~/.aws/models.
    """
    server = StandIn(None)
    rules = {"version": "1.0", "parameters": {}, "rules": [
        {"type": "endpoint", "conditions": [], "endpoint": {"url": f"http://{server.address}"}}]}
    for name in ("sts/2011-06-15", "sso/2019-06-10"):
        box.write(f"~/.aws/models/{name}/endpoint-rule-set-1.json", json.dumps(rules))
    box.env["HTTPS_PROXY"] = f"http://{server.address}"  # Should the rules go unread.
    yield server
    server.close()


def assert_renewed(box, logs, issuer, reply):
    """`reply` gives the issuer's body for some keys and their lifetime."""
    issuer.respond = lambda request: Reply(body=reply(SESSION, 6).encode())
    with box.start(f"while read; do {CALL}; done; cat ~/.aws/*/cache/*") as running:
        call_until(running, logs, SESSION)
        issuer.respond = lambda request: Reply(body=reply(RENEWED, 3600).encode())
        call_until(running, logs, RENEWED)
        result = subprocess.CompletedProcess([], None, *running.communicate())
    assert_nowhere(box, result, SIGN_ON, *EVERY_KEY)


def test_a_role_is_assumed_and_renewed_outside_the_box(box, logs, issuer):
    store(box, STATIC, "base")
    configure(box, "role_arn = arn:aws:iam::123456789012:role/made-up\nsource_profile = base")
    assert_renewed(box, logs, issuer, lambda keys, seconds: f"""<AssumeRoleResponse>
        <AssumeRoleResult><Credentials>
          <AccessKeyId>{keys.access_key}</AccessKeyId>
          <SecretAccessKey>{keys.secret_key}</SecretAccessKey>
          <SessionToken>{keys.token}</SessionToken><Expiration>{in_seconds(seconds)}</Expiration>
        </Credentials></AssumeRoleResult></AssumeRoleResponse>""")
    assert b"Action=AssumeRole" in issuer.requests[0].body
    assert STATIC.access_key in issuer.requests[0].headers["authorization"]


def test_a_sign_on_is_exchanged_and_renewed_outside_the_box(box, logs, issuer):
    start = "https://sso.test/start"
    box.write(f"~/.aws/sso/cache/{hashlib.sha1(start.encode()).hexdigest()}.json",
              json.dumps({"accessToken": SIGN_ON, "expiresAt": in_seconds(3600)}))
    configure(box, f"sso_start_url = {start}\nsso_region = eu-west-1\n"
                   "sso_account_id = 123456789012\nsso_role_name = made-up")
    assert_renewed(box, logs, issuer, lambda keys, seconds: json.dumps({"roleCredentials": {
        "accessKeyId": keys.access_key, "secretAccessKey": keys.secret_key,
        "sessionToken": keys.token, "expiration": int(time.time() + seconds) * 1000}}))
    assert {request.headers["x-amz-sso_bearer_token"] for request in issuer.requests} == {SIGN_ON}
