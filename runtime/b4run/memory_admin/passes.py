"""`consolidate` and `reflect`: plans a pass, runs it, and reports each batch."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from ..api.memory import Distill, MemorySettings
from ..api.memory_records import now
from ..errors import B4Error, StoreError, describe
from ..memory import Embedding, MemoryRecord, MemoryStore
from ..memory.distill import Batch, plan_consolidation, plan_reflection
from ..memory.distill.batches import Ask
from ..memory.embedding import Embedder
from .output import CommandFailed, Printer, complain, count


async def distill(store: MemoryStore, settings: MemorySettings, given: Namespace, output: Printer) -> None:
    own = settings.get("distill", {})
    limit = given.max_batches or own.get("max_batches", 5)
    if given.command == "consolidate":
        plan = await plan_consolidation(store, own.get("consolidate", {}), given.namespace, limit, now())
    else:
        plan = await plan_reflection(store, own.get("reflect", {}), given.namespace, limit, now())
    ask = await _model(own, given) if plan.batches and not given.dry_run else None
    reports = []
    for batch in plan.batches:
        report = await _run(batch, store, ask, Embedder(settings)) if ask else {"outcome": "planned"}
        reports.append(
            {"namespace": batch.namespace, "label": batch.label, "sources": len(batch.sources), **report}
        )
        name = f"{batch.namespace}, {batch.label}, {count(len(batch.sources), 'record')}"
        match report["outcome"]:
            case "planned":
                output.line(f"Would {given.command} {name}.")
            case "skipped":
                output.line(f"Skipped {name}: they have changed, or another pass has taken them.")
            case "failed":
                complain(f"{name}: {report['error']}")
            case _:
                noun = "summary" if given.command == "consolidate" else "insight"
                output.line(f"Wrote {count(len(report['derived']), noun)} for {name}.")
    if not plan.batches:
        output.line(f"Nothing to {given.command}.")
    if plan.waiting:
        output.line(f"Left for a later pass: {count(plan.waiting, 'record')}.")
    output.json({"batches": reports, "waiting": plan.waiting})
    if failed := sum(each["outcome"] == "failed" for each in reports):
        raise CommandFailed(f"{failed} of {len(reports)} batches failed. The next pass tries them again.")


async def _model(settings: Distill, given: Namespace) -> Ask:
    from ..memory.distill.model import open_model

    chosen = settings.copy()
    if given.model:
        chosen["model"] = given.model
    if given.provider:
        chosen["provider"] = given.provider
    try:
        return await open_model(chosen)
    except B4Error as error:
        raise CommandFailed(describe(error), 2) from None


async def _run(batch: Batch, store: MemoryStore, ask: Ask, embedder: Embedder) -> dict[str, Any]:
    async def embed(records: Sequence[MemoryRecord]) -> dict[str, Embedding]:
        return {each.id: found for each in records if (found := await embedder.document(each.content))}

    try:
        derived = await batch.run(store, ask, embed)
    except StoreError:
        raise  # the other batches would pay for a model call, only to fail in the same way
    except Exception as error:
        return {"outcome": "failed", "error": describe(error)}
    if derived is None:
        return {"outcome": "skipped"}
    return {"outcome": "written", "derived": [each.id for each in derived]}
