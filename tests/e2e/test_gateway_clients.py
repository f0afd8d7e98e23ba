"""Real clients work through the gateway with no set-up."""

import base64
import hashlib
import io
import json
import os
import subprocess
import tarfile

from harness import forbid
from standin import Reply

TOKEN = "made-up-5be0c41f77d2"
COMMIT = "git -c user.name=Test -c user.email=test@example.test commit -q"


def git_backend(box):
    """Answers as git's own smart HTTP server, for the repositories in the workspace's parent."""
    def respond(request):
        path, _, query = request.path.partition("?")
        env = {"HTTP_" + name.upper().replace("-", "_"): value
               for name, value in request.headers.items()}
        env.update(box.env, GIT_PROJECT_ROOT=str(box.root), GIT_HTTP_EXPORT_ALL="1",
                   REMOTE_USER="test", REQUEST_METHOD=request.method, PATH_INFO=path,
                   QUERY_STRING=query, CONTENT_TYPE=request.headers.get("content-type", ""))
        output = subprocess.run(["git", "http-backend"], env=env, input=request.body,
                                capture_output=True, check=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Reply(body=body, content_type=fields["Content-Type"])

    return respond


def test_git_pushes_and_clones_with_a_secret_that_it_never_sees(box, serve):
    server = serve(box, "git.test")
    server.respond = git_backend(box)
    box.bind("TOKEN", TOKEN, "git.test", extra='secret.inject = "always"')
    content = os.urandom(3 << 20)  # Past git's buffer, so that the push is chunked.
    box.write("data", content)
    box.outside(f"git init -q --bare -b main {box.root}/repo.git; git init -q -b main;"
                f"git add data; {COMMIT} -m First")
    box.output("git push -q https://git.test/repo.git main &&"
               "git clone -q https://git.test/repo.git copy")
    assert (box.workspace / "copy/data").read_bytes() == content
    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {TOKEN}"}
    assert any("transfer-encoding" in request.headers for request in server.requests)

    trace = box.run("GIT_TRACE_CURL=1 git ls-remote https://git.test/repo.git").stderr
    assert "HTTP/1.1 200" in trace and "HTTP/2 200" not in trace  # Over which a push can hang.

    box.policy += forbid("no_push", "http:request", 'context.input.path like "*/git-receive-pack"')
    result = box.run(f"{COMMIT} --allow-empty -m Second && git push https://git.test/repo.git main")
    assert result.returncode != 0 and "403" in result.stderr
    assert box.outside(f"git -C {box.root}/repo.git log --format=%s") == "First\n"


def package(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def test_npm_installs_a_scoped_package_with_its_slash_still_escaped(box, serve):
    manifest = {"name": "@demo/pkg", "version": "1.0.0"}
    tarball = package({"package.json": json.dumps(manifest), "index.js": "exports.answer = 42"})
    dist = {"tarball": "https://registry.test/@demo/pkg/-/pkg-1.0.0.tgz",
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()}
    index = {"name": "@demo/pkg", "dist-tags": {"latest": "1.0.0"},
             "versions": {"1.0.0": {**manifest, "dist": dist}}}
    replies = {"/@demo%2fpkg": Reply(body=json.dumps(index).encode()),
               "/@demo/pkg/-/pkg-1.0.0.tgz": Reply(body=tarball, content_type="application/gzip")}
    server = serve(box, "registry.test")
    server.respond = lambda request: replies.get(request.path, Reply(status=404))
    box.bind("TOKEN", TOKEN, "registry.test")
    box.agent_env["npm_config_globalconfig"] = "/dev/null"  # The machine's may set `cafile`.
    box.write("package.json", "{}")
    box.write(".npmrc", "registry=https://registry.test/\n//registry.test/:_authToken=${TOKEN}\n"
              "audit=false\nupdate-notifier=false\nfetch-retries=0\n")
    shown = box.output("npm install @demo/pkg >&2 && node -p 'require(\"@demo/pkg\").answer'")
    assert shown == "42\n"
    assert [(request.path, request.headers["authorization"]) for request in server.requests] == [
        (path, f"Bearer {TOKEN}") for path in replies]
