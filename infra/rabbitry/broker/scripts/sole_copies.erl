%% The durable queues that exist only on the given nodes.
Nodes = [binary_to_atom(N) || N <- Input],
Mirrors = fun(Queue) ->
    case catch amqqueue:get_sync_slave_pids(Queue) of
        Pids when is_list(Pids) -> [node(Pid) || Pid <- Pids];
        _ -> []
    end
end,
[[Vhost, Name, node(Pid)]
 || Queue <- rabbit_amqqueue:list_durable(),
    amqqueue:get_type(Queue) =:= rabbit_classic_queue,
    amqqueue:get_exclusive_owner(Queue) =:= none,
    Pid <- [amqqueue:get_pid(Queue)], is_pid(Pid), lists:member(node(Pid), Nodes),
    Mirrors(Queue) -- Nodes =:= [],
    {resource, Vhost, queue, Name} <- [amqqueue:get_name(Queue)]]
