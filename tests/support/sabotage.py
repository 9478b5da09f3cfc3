"""Making a real broker misbehave, and putting it right again."""

from contextlib import contextmanager

from rabbitry.broker import tools

_INTERCEPTOR = """
Form = fun(Text) -> element(2, erl_parse:parse_form(element(2, erl_scan:string(Text)))) end,
{{ok, Module, Code}} = compile:forms(lists:map(Form, [
    "-module(sabotage).",
    "-behaviour(rabbit_channel_interceptor).",
    "-export([description/0, init/1, applies_to/0, intercept/3]).",
    "description() -> [].",
    "init(_) -> none.",
    "applies_to() -> ['{method}'].",
    "intercept(M, Content, _) when element(1, M) =:= '{method}' -> {{{rewritten}, Content}}; "
    "intercept(M, Content, _) -> {{M, Content}}."])),
[begin
     rpc:call(N, code, purge, [Module]),
     {{module, _}} = rpc:call(N, code, load_binary, [Module, "sabotage", Code]),
     ok = rpc:call(N, rabbit_registry, register, [channel_interceptor, <<"sabotage">>, Module])
 end || N <- {nodes}].
"""
_RESTORING = """
rpc:multicall({nodes}, rabbit_registry, unregister, [channel_interceptor, <<"sabotage">>]).
"""


def evaluate(deployment, node, erlang):
    return tools.call(deployment.host(node), "rabbitmqctl", "eval", stdin=f"{erlang}\n")


@contextmanager
def erlang(deployment, node, doing, undoing):
    evaluate(deployment, node, doing)
    try:
        yield
    finally:
        evaluate(deployment, node, undoing)


def rewriting(deployment, method, rewritten, only=None):
    """Channels take each `method`, bound to M, for the expression `rewritten`."""
    nodes = "[node()]" if only else "[node() | nodes()]"
    doing = _INTERCEPTOR.format(method=method, rewritten=rewritten, nodes=nodes)
    undoing = _RESTORING.format(nodes=nodes).strip()
    return erlang(deployment, only or deployment.nodes[0], doing.replace("\n", " "), undoing)


def memory_alarm(deployment, node):
    alarm = "{resource_limit, memory, node()}"
    raising = f"rabbit_alarm:set_alarm({{{alarm}, []}})."
    return erlang(deployment, node, raising, f"rabbit_alarm:clear_alarm({alarm}).")
