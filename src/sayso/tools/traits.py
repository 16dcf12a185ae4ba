"""A declared tool, as the kernel sees it."""

from dataclasses import replace

from sayso.kernel.model.traits import Traits
from sayso.tools.declaration import Declaration


def traits_of(tool: Declaration) -> Traits:
    traits = Traits(
        owner=tool.owner,
        build=tool.build,
        manual=tool.manual,
        timeout_seconds=tool.timeout_seconds,
        irreversible=tool.irreversible,
        window_seconds=tool.window_seconds,
        is_fetch=tool.is_fetch,
        is_repeatable=tool.is_repeatable,
        has_record=tool.loader is not None,
        tests_record=tool.is_set is not None,
        guarded_by=tool.guarded_by,
        keyed_seconds=tool.keyed_seconds,
        has_fence=tool.fence is not None,
        blind=tool.blind or not tool.is_write,
    )
    if (readback := tool.readback) is None:
        return traits
    return replace(
        traits,
        has_readback=True,
        shape=readback.shape,
        reads_before=readback.reads_before,
        confirms=(*readback.confirms, *readback.shows),
        lag_seconds=readback.lag_seconds,
        watch_seconds=readback.watch_seconds,
    )
