%% Quorum queues with a member that does not yet run the state machine of the installed release.
Latest = rabbit_fifo:version(),
IsCurrent = fun(Member) ->
    case catch ra:member_overview(Member) of
        {ok, #{effective_machine_version := Version}, _} -> Version >= Latest;
        _ -> false
    end
end,
code:ensure_loaded(ra),
[<<Vhost/binary, "/", Name/binary>>
 || erlang:function_exported(ra, member_overview, 1),
    Queue <- rabbit_amqqueue:list(),
    amqqueue:get_type(Queue) =:= rabbit_quorum_queue,
    {Server, _} <- [amqqueue:get_pid(Queue)],
    not lists:all(IsCurrent, [{Server, N} || N <- maps:get(nodes, amqqueue:get_type_state(Queue))]),
    {resource, Vhost, queue, Name} <- [amqqueue:get_name(Queue)]]
