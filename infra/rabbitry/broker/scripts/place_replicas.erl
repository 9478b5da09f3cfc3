%% Gives each quorum queue and stream `replicas` members among `nodes`, and none on `leaving`.
%% It makes one move per queue, growing before shrinking, and returns the queues not yet done.
#{<<"nodes">> := NodeNames, <<"leaving">> := LeavingNames, <<"replicas">> := Wanted} = Input,
Nodes = [binary_to_atom(N) || N <- NodeNames],
Leaving = [binary_to_atom(N) || N <- LeavingNames],
Running = [node() | nodes()],
Recorded = fun(Queue) -> maps:get(nodes, amqqueue:get_type_state(Queue), []) end,
%% The members by the queue's own account, and those of them that have yet to catch up.
Members = fun(Queue) ->
    case amqqueue:get_type(Queue) of
        rabbit_quorum_queue ->
            {Name, _} = amqqueue:get_pid(Queue),
            Servers = [{Name, N} || N <- Recorded(Queue), lists:member(N, Running)],
            {ok, Ids, Leader} = ra:members(Servers, 5000),
            Cluster = case catch ra:member_overview(Leader) of
                {ok, #{cluster := Found}, _} -> Found;
                _ -> #{}
            end,
            Behind = [N || {{_, N}, #{voter_status := #{membership := M}}} <- maps:to_list(Cluster),
                           M =/= voter],
            {[N || {_, N} <- Ids], Behind};
        rabbit_stream_queue ->
            #{name := Id} = amqqueue:get_type_state(Queue),
            {ok, Found} = rabbit_stream_coordinator:members(Id),
            Offsets = fun(N) ->
                case maps:get(N, Found) of
                    {Pid, _} when is_pid(Pid) ->
                        Counters = catch rpc:call(N, osiris_counters, overview, [], 5000),
                        [O || is_map(Counters), {{_, R}, #{offset := O}} <- maps:to_list(Counters),
                              R =:= amqqueue:get_name(Queue)];
                    _ -> []
                end
            end,
            Writer = lists:max([-1 | lists:append([Offsets(N) || {N, {_, writer}} <- maps:to_list(Found)])]),
            Behind = [N || N <- maps:keys(Found), lists:member(N, Nodes),
                           lists:max([-2 | Offsets(N)]) < Writer],
            {maps:keys(Found), Behind}
    end
end,
Change = fun(Queue, Direction, Node) ->
    {resource, Vhost, queue, Name} = amqqueue:get_name(Queue),
    case {amqqueue:get_type(Queue), Direction} of
        {rabbit_quorum_queue, add} -> rabbit_quorum_queue:add_member(Vhost, Name, Node, 15000);
        {rabbit_quorum_queue, remove} -> rabbit_quorum_queue:delete_member(Vhost, Name, Node);
        {rabbit_stream_queue, add} -> rabbit_stream_queue:add_replica(Vhost, Name, Node);
        {rabbit_stream_queue, remove} -> rabbit_stream_queue:delete_replica(Vhost, Name, Node)
    end
end,
Queues = [Q || Q <- rabbit_amqqueue:list(),
               lists:member(amqqueue:get_type(Q), [rabbit_quorum_queue, rabbit_stream_queue])],
Count = fun(Node, Load) -> maps:update_with(Node, fun(N) -> N + 1 end, 1, Load) end,
Step = fun(Queue, Load) ->
    {Present, Behind} = Members(Queue),
    Staying = Present -- Leaving,
    Emptiest = lists:sort([{maps:get(N, Load, 0), N} || N <- Nodes -- Present]),
    case {Emptiest, Present -- Staying, Behind -- Leaving} of
        {[{_, Node} | _], _, _} when length(Staying) < Wanted ->
            {Change(Queue, add, Node), Count(Node, Load)};
        {_, _, [_ | _]} -> {catching_up, Load};
        {_, [Node | _], _} -> {Change(Queue, remove, Node), Load};
        _ -> {done, Load}
    end
end,
{Pending, _} = lists:foldl(fun(Queue, {Unfinished, Load}) ->
    {Outcome, NewLoad} = try Step(Queue, Load) catch _:Reason -> {Reason, Load} end,
    {resource, Vhost, queue, Name} = amqqueue:get_name(Queue),
    Entry = #{queue => <<Vhost/binary, "/", Name/binary>>,
              state => unicode:characters_to_binary(io_lib:format("~0tP", [Outcome, 8]))},
    {[Entry || Outcome =/= done] ++ Unfinished, NewLoad}
end, {[], lists:foldl(Count, #{}, lists:flatmap(Recorded, Queues))}, Queues),
Pending
