"""A gate in front of tools that are declared as a newcomer would, and that all run alone."""

import inspect

import sayso
from sayso.tools.toolset import declarations


def toolset(name="shop"):
    return sayso.Toolset(name, owner="payments", currency="USD")


def start(rig, *toolsets, **config):
    """Returns a function that calls a tool as the agent."""
    rules = {
        name: {"callers": ["support"]} | ({"review": "never"} if tool.is_write else {})
        for name, tool in declarations(toolsets).items()
    }
    settings = {"tools": rules, "review": {"reviewers": "finance"}} | config
    rig.start(toolsets=list(toolsets), config=settings)
    return lambda tool, /, **arguments: rig["agent"].call(tool, arguments)


def logged(tools, function, **options):
    """Declare a write whose source keeps a list of its changes. Returns that list."""
    saved = []

    def write(ctx: sayso.Attempt, **arguments):
        function(**arguments)
        saved.append(sayso.Effect(dict(ctx.arguments), operation_id=ctx.operation_id))

    write.__name__, write.__annotations__ = function.__name__, dict(function.__annotations__)
    own = inspect.signature(function)
    context = inspect.Parameter("ctx", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    write.__signature__ = own.replace(parameters=[context, *own.parameters.values()])
    tools.write(**options)(write).readback(lambda: list(saved))
    return saved
