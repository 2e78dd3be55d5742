"""Builds a model's `PriceSchedule` from genai-prices. Where the library would guess, the price is unknown.

The results are cached on disk by package version, so delete that cache (see `pricing`) after a change here.
"""

from datetime import UTC, date, datetime, time

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, StartDateConstraint, TieredPrices, TimeOfDateConstraint

from evalpond.models.rates import SECONDS_PER_DAY, PriceSchedule, TokenRates

# Providers' names for the `service_tier` and the `speed` that have the list price.
_STANDARD_TIER_NAMES = ("default", "standard", "auto", "on_demand", "unspecified")


def build_price_schedule(
    price_provider_id: str, model_name: str, service_tier: str | None, speed: str | None
) -> PriceSchedule | None:
    """Return the model's rates at `service_tier` and `speed`, or None if the table lists none."""
    try:
        provider, model = get_snapshot().find_provider_model(model_name, None, price_provider_id, None)
    except LookupError:
        return None
    context = {key: value for key, value in (("service_tier", service_tier), ("speed", speed)) if value}
    if not any(model is provider_model for provider_model in provider.models):
        # A reseller's entry inherits the vendor's list price, but none of its discounts or surcharges.
        model = ModelInfo(model.id, model.match, prices=model.prices)
    start_timestamps, time_of_day_seconds = _find_time_boundaries(model)
    price_grid = [
        [
            _get_price(model, datetime.fromtimestamp(start_timestamp + offset_seconds, UTC), context)
            for offset_seconds in (0, *time_of_day_seconds)
        ]
        for start_timestamp in (0, *start_timestamps)
    ]
    thresholds = sorted(
        {threshold for prices in price_grid for price in prices for threshold in _list_tier_starts(price)}
    )
    # The smallest input size in each tier.
    input_sizes = [0, *(threshold + 1 for threshold in thresholds)]
    rate_grid = [
        [[_to_token_rates(price, input_size) for input_size in input_sizes] for price in prices]
        for prices in price_grid
    ]
    if not any(any(rates_by_size) for rates_by_time in rate_grid for rates_by_size in rates_by_time):
        return None
    return PriceSchedule(start_timestamps, time_of_day_seconds, thresholds, rate_grid)


def _find_time_boundaries(model: ModelInfo) -> tuple[list[float], list[float]]:
    """Return the timestamps, and the times of day in seconds, at which the price of `model` changes."""
    conditional_prices = model.prices if isinstance(model.prices, list) else ()
    conditions = [*conditional_prices, *(model.price_variants or ())]
    start_timestamps, time_of_day_seconds = set(), set()
    for constraint in (condition.constraint for condition in conditions):
        if isinstance(constraint, StartDateConstraint):
            start_timestamps.add(_to_timestamp(constraint.start_date, time()))
        elif isinstance(constraint, TimeOfDateConstraint):
            for boundary in (constraint.start_time, constraint.end_time):
                time_of_day_seconds.add(_to_timestamp(date(2000, 1, 1), boundary) % SECONDS_PER_DAY)
    return sorted(start_timestamps), sorted(time_of_day_seconds)


def _to_timestamp(day: date, time_of_day: time) -> float:
    return datetime.combine(day, time_of_day, time_of_day.tzinfo or UTC).timestamp()


def _get_price(model: ModelInfo, request_time: datetime, context: dict[str, str]) -> ModelPrice:
    """Return the price at `request_time`. It is empty if `context` has an unlisted tier or speed."""
    listed_conditions = {
        condition
        for variant in model.price_variants or ()
        if variant.constraint is None or variant.constraint.active(request_time)
        for condition in variant.when.items()
    }
    for key, value in context.items():
        if value not in _STANDARD_TIER_NAMES and (key, value) not in listed_conditions:
            return ModelPrice()
    return model.get_prices(request_time, context)


def _list_tier_starts(price: ModelPrice) -> list[int]:
    return [
        tier.start for rate in vars(price).values() if isinstance(rate, TieredPrices) for tier in rate.tiers
    ]


def _to_token_rates(price: ModelPrice, input_tokens: int) -> TokenRates | None:
    """Return the rates for a call with `input_tokens`, or None without an input rate or an output rate."""

    def get_rate(field_name: str) -> float | None:
        rate = getattr(price, field_name)
        if isinstance(rate, TieredPrices):
            rate = [rate.base, *(tier.price for tier in rate.tiers if input_tokens > tier.start)][-1]
        return None if rate is None else float(rate)

    input_rate, output_rate = get_rate("input_mtok"), get_rate("output_mtok")
    if input_rate is None or output_rate is None:
        return None
    return TokenRates(
        input=input_rate,
        output=output_rate,
        cache_read=get_rate("cache_read_mtok"),
        cache_write=get_rate("cache_write_mtok"),
        cache_write_1h=get_rate("cache_write_1h_mtok"),
        reasoning=get_rate("output_reasoning_mtok"),
        per_call_usd=(get_rate("requests_kcount") or 0) / 1000,
    )
