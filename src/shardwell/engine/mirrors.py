"""Which mirror a sync reads, and what the store keeps of it and of other URLs that need a secret."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from shardwell.datasets.declared import recordable_declaration
from shardwell.engine.job import Job
from shardwell.engine.lineage import base_of
from shardwell.errors import DataError, HostDown, ShardwellError, TransientError
from shardwell.model.commit import Tracking
from shardwell.model.secrets import recordable, redact
from shardwell.model.settings import absolute
from shardwell.transfer.named_secrets import Secrets, named_urls, secrets_in

_VARIABLE = "SHARDWELL_MIRROR"


def mirror_for(job: Job) -> str | None:
    """The option, or else the environment's, or else that of the last sync."""
    if job.options.no_mirror:
        return None
    given = (
        job.options.mirror
        or os.environ.get(job.upstream.dataset.mirror_variable)
        or os.environ.get(_VARIABLE)
    )
    if given:
        return absolute(given)
    # A derived config reads what its base reads, so that the base's shards serve it.
    own = job.shelf.last_tracking()
    last = own if own and own.own_mirror else base_of(job.definition, job.shelf.store).last_tracking() or own
    return recorded_mirror(last) if last else None


def recorded_mirror(tracking: Tracking) -> str | None:
    """The store keeps a mirror without its secrets. The environment may give those, but no other mirror."""
    offered = absolute(os.environ.get(_VARIABLE) or "/")
    # The first release also dropped Azure's container.
    as_recorded = (redact(offered), re.sub(r"(?<=://)[^/]*@", "", redact(offered)))
    return offered if tracking.mirror in as_recorded else tracking.mirror


def has_own_mirror(job: Job) -> bool:
    """Whether a derived config has been told to read from another place than its base."""
    if (shelf := base_of(job.definition, job.shelf.store)) == job.shelf:
        return False
    base = shelf.last_tracking()
    return redact(job.options.mirror or "") != redact((base and base.mirror) or "")


def secrets_of(job: Job) -> Secrets:
    """A mirror stands in for all of a declaration's URLs, whose secrets are then not needed."""
    return secrets_in(job.options.mirror or job.definition.downloaded.declaration, job.options.checksums)


def format_for(tracking: Tracking) -> int:
    """The first release would send a secret's name in the place of its value."""
    return 2 if named_urls(tracking.mirror, tracking.definition.downloaded.declaration) else 1


def secret_warnings(job: Job) -> tuple[str, ...]:
    """Said now, since the refresh that it breaks runs when nobody is looking."""
    text = job.options.mirror or job.definition.downloaded.declaration or ""
    is_offered = text == absolute(os.environ.get(_VARIABLE) or "/")
    recorded = recordable if job.options.mirror else recordable_declaration
    if job.is_refresh or job.options.no_refresh or is_offered or recorded(text) == text:
        return ()
    return (
        f"{'--mirror' if job.options.mirror else 'The declaration'} holds a password or token, which is not "
        "recorded, so a refresh will lack it. Name it instead, as ${VARIABLE} or ${prefect:block-name}.",
    )


def way_back(job: Job, error: ShardwellError) -> str:
    """What to add to the error of a run whose mirror the user may not have in mind."""
    last = None
    if isinstance(error, DataError | HostDown | TransientError):
        with suppress(ShardwellError):
            last = job.shelf.last_tracking()
    if not (last and job.options.mirror and redact(last.mirror or "") == redact(job.options.mirror)):
        return ""
    return f" {job.shelf} reads the mirror {last.mirror}. A sync with --no-mirror goes back to upstream."
