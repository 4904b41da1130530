"""How the real agents end when their provider or account fails them."""

import pytest

pytestmark = pytest.mark.timeout(600)

PAID_OVERFLOW = {
    "claude": {"anthropic-ratelimit-unified-overage-status": "allowed"},
    "codex": {"x-codex-credits-has-credits": "true", "x-codex-credits-unlimited": "false"},
}


@pytest.mark.parametrize("agent", PAID_OVERFLOW)
async def test_on_paid_overflow_a_refusal_does_not_wait_for_the_plan(real, model, agent):
    model.add({"limit": {"kind": "usage", "reset_in": 5 * 86400, "headers": PAID_OVERFLOW[agent]}})
    attempt = real.attempt()
    attempt.send("Go.")
    end = await attempt.end()
    assert (end.ending, end.reset_at) == ("usage_limit", None), end


@pytest.mark.parametrize("agent", ["claude"])
async def test_claude_may_retry_a_refused_token_after_an_overload(real, model):
    model.add(*({"limit": {"kind": kind}, "times": 1} for kind in ("overload", "auth")))
    model.add({"say": "Through."})
    assert await real.attempt().ask("Go.") == "Through."


@pytest.mark.parametrize("agent", ["claude"])
async def test_claude_says_which_cloud_credentials_it_lacks(real, model):
    bedrock = {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_BEDROCK_BASE_URL": model.url}
    bedrock |= {"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    attempt = real.attempt(env=real.profile.env | bedrock)
    attempt.send("Go.")
    end = await attempt.end()
    assert (end.ending, "AWS credentials" in end.detail) == ("login", True), end


@pytest.mark.parametrize("agent", ["pi"])
@pytest.mark.parametrize(("faults", "ending"), [(4, "overload"), (3, "failure")])
async def test_pi_is_overloaded_only_if_its_last_try_fails_alike(real, model, faults, ending):
    (real.home / ".pi/agent/settings.json").write_text('{"retry": {"baseDelayMs": 1}}')
    # pi retries these words, which the driver does not know.
    fault = {"kind": "invalid", "message": "Unable to forward upstream", "status": 424}
    model.add({"limit": fault, "times": faults}, {"limit": {"kind": "invalid"}})
    attempt = real.attempt()
    attempt.send("Go.")
    assert (await attempt.end()).ending == ending
    assert len(model.turn_requests) == 4
