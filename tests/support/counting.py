"""A tool whose result says how often it has run in this thread, so a repeat or a skipped call shows."""


def counting_tool(name, signature="", folder="src/tools"):
    source = f"""
        import collections
        from b4run import ToolContext

        runs = collections.Counter()

        async def {name}(ctx: ToolContext, {signature}) -> str:
            runs[ctx.thread_id] += 1
            return f"{name} {{runs[ctx.thread_id]}}"
    """
    return {f"{folder}/{name}.py": source}
