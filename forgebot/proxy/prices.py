"""Estimates what tokens cost, where an agent names its model but reports no cost."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from forgebot_agents import wire

MOST_TOKENS = 2**40


async def with_estimates(reports: list[wire.Report]) -> list[wire.Report]:
    """Return the reports with a cost added wherever one is missing and the price is known."""
    if not any(isinstance(each.event, wire.Spent) and each.event.usage.model for each in reports):
        return reports
    return await asyncio.to_thread(lambda: list(map(_priced, reports)))


def estimate(usage: wire.Usage) -> float | None:
    """Price one request at the list prices that come with genai-prices, or return None."""
    # Only now, since its tables take 30 MB, which most gateways never need.
    import genai_prices

    read = _within(usage.input_tokens, MOST_TOKENS)
    cached = _within(usage.cache_read_tokens, read)
    tokens = genai_prices.Usage(
        input_tokens=read,
        cache_read_tokens=cached,
        cache_write_tokens=_within(usage.cache_write_tokens, read - cached),
        output_tokens=_within(usage.output_tokens, MOST_TOKENS),
    )
    for provider, model in _names(usage.model):
        with suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(tokens, model, provider_id=provider).total_price)
    return None


def _priced(report: wire.Report) -> wire.Report:
    event = report.event
    if not (isinstance(event, wire.Spent) and event.usage.model and event.usage.cost_usd is None):
        return report
    usd = estimate(event.usage)
    usage = replace(event.usage, cost_usd=usd, estimated_usd=usd)
    return replace(report, event=replace(event, usage=usage))


def _names(model: str) -> Iterator[tuple[str | None, str]]:
    """Yield the ways to look up `PROVIDER/MODEL`. An unknown provider may resell a known model."""
    provider, _, rest = model.partition("/")
    if rest:
        yield provider, rest
    yield None, model.rpartition("/")[2]


def _within(count: int | None, most: int) -> int:
    return min(max(count or 0, 0), most)
