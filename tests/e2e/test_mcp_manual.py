"""The config and the policies of docs/mcp.md do what the page says."""

import subprocess

from harness import BOX, PATIENCE, PROJECT
from mcp_rig import Clerk, denial, done, tool, wire_agent
from pages import blocks

PAGE = PROJECT / "docs/mcp.md"
PERMITS, *LIMITS = blocks(PAGE, "dogwood servers").values()


def test_the_policies_validate_against_the_config_with_no_warning(box):
    tables, = blocks(PAGE, "toml servers").values()
    box.write("~/opt/node_modules/.bin/mcp-server-filesystem", "#!/bin/sh\n", 0o755)
    shared = box.write("~/shared/file", "").parent
    box.tables = tables.replace("/opt/mcp", f"{box.home}/opt").replace("/srv/shared", str(shared))
    box.env["BILLING_TOKEN"] = "made-up-key-3e8a61c07d"
    box.policy = PERMITS + "".join(LIMITS)
    assert box.run("exit 7").returncode == 7
    result = subprocess.run(
        [BOX, "policy", "validate", box.config_dir / "policy.dw", "--config", box.config],
        env=box.env, capture_output=True, text=True, timeout=PATIENCE)
    assert (result.stdout, result.stderr) == (
        "OK: validation passed with no errors or warnings.\n", "")


def test_the_limits_decide_as_described(box, serve):
    billing = Clerk(box, serve, "stdio", "billing",
                    [tool("refund", ["amount"], amount="number"), tool("note")])
    box.policy += "".join(LIMITS)
    with wire_agent(box) as agent:
        link = agent.link(billing)
        assert done(link.call("refund", amount=499)) and done(link.call("refund", amount=1))
        for amount in (1, -1):
            assert "daily_refunds" in denial(link.call("refund", amount=amount))
        assert all(done(link.call("note")) for _ in range(56))
        refusal = denial(link.call("note"))
    assert refusal.replace("billing/note", "files/read_file") in PAGE.read_text()
