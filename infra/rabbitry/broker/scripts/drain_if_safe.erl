%% Drains this node, unless something would lose its quorum without it: that is returned instead.
Optional = fun(Module, Function) ->
    code:ensure_loaded(Module),
    case erlang:function_exported(Module, Function, 0) of
        true -> Module:Function();
        false -> []
    end
end,
Label = fun(Queue) ->
    {resource, Vhost, queue, Name} = amqqueue:get_name(Queue),
    <<Vhost/binary, "/", Name/binary>>
end,
Blockers = case Input of
    #{<<"check">> := false} -> [];
    _ ->
        Queues = rabbit_quorum_queue:list_with_minimum_quorum()
            ++ Optional(rabbit_stream_queue, list_with_minimum_quorum)
            ++ Optional(rabbit_amqqueue, list_local_mirrored_classic_without_synchronised_mirrors),
        Components = Optional(rabbit_upgrade_preparation, endangered_critical_components),
        [Label(Queue) || Queue <- Queues] ++ [atom_to_binary(C) || C <- Components]
end,
case Blockers of
    [] -> ok = rabbit_maintenance:drain();
    _ -> ok
end,
Blockers
