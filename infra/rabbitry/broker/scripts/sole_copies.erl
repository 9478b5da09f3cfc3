%% Durable queues that exist on just one of the given nodes, with their messages where it is up.
Nodes = [binary_to_atom(N) || N <- maps:get(<<"nodes">>, Input)],
Mirrors = fun(Queue) ->
    case catch amqqueue:get_sync_slave_pids(Queue) of
        Pids when is_list(Pids) -> [node(Pid) || Pid <- Pids];
        _ -> []
    end
end,
Depth = fun(Queue) ->
    case catch rabbit_amqqueue:info(Queue, [messages]) of
        [{messages, Count}] when is_integer(Count) -> Count;
        _ -> null
    end
end,
[#{vhost => Vhost, name => Name, node => node(Pid),
   messages => case lists:member(node(Pid), [node() | nodes()]) andalso
                    rpc:call(node(Pid), erlang, is_process_alive, [Pid], 10000) of
                   true -> Depth(Queue);
                   _ -> null
               end}
 || Queue <- rabbit_amqqueue:list_durable(),
    amqqueue:get_type(Queue) =:= rabbit_classic_queue,
    amqqueue:get_exclusive_owner(Queue) =:= none,
    Pid <- [amqqueue:get_pid(Queue)], is_pid(Pid), lists:member(node(Pid), Nodes),
    Mirrors(Queue) -- Nodes =:= [],
    {resource, Vhost, queue, Name} <- [amqqueue:get_name(Queue)]]
