"""When the refresh runs."""

from __future__ import annotations

import os
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from shardwell.errors import UsageError

REFRESH_CRON = "0 2 * * *"
TIMEZONE = "UTC"


def refresh_cron(given: str | None = None) -> str:
    cron = given or os.environ.get("SHARDWELL_REFRESH_CRON") or REFRESH_CRON
    try:
        # Libraries disagree on where a sixth field, for seconds, goes.
        if len(cron.split()) != 5:
            raise CronSimError("it takes five fields")
        CronSim(cron, datetime.now(UTC))
    except CronSimError as error:
        raise UsageError(
            f"{cron!r} is not a cron schedule ({error}). For 02:00 UTC it is '{REFRESH_CRON}'."
        ) from None
    return cron
