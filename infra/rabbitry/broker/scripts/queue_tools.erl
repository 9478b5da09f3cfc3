%% Funs that other scripts include.
Actor = <<"rabbitry">>,
Describe = fun(Term) -> unicode:characters_to_binary(io_lib:format("~0tP", [Term, 12])) end,
QueueName = fun(#{<<"vhost">> := Vhost, <<"name">> := Name}) -> {resource, Vhost, queue, Name} end,
%% The results in no order. A failure becomes {failed, Item, Text}.
InParallel = fun(Work, Items, Workers) ->
    Shares = lists:foldl(fun({Index, Item}, Found) ->
        maps:update_with(Index rem Workers, fun(Share) -> [Item | Share] end, [Item], Found)
    end, #{}, lists:reverse(lists:zip(lists:seq(1, length(Items)), Items))),
    Attempt = fun(Item) -> try Work(Item) catch _:Reason -> {failed, Item, Describe(Reason)} end end,
    Monitors = [spawn_monitor(fun() -> exit({done, lists:map(Attempt, Share)}) end)
                || Share <- maps:values(Shares)],
    lists:append([receive {'DOWN', Monitor, _, _, Exit} -> {done, Results} = Exit, Results end
                  || {_, Monitor} <- Monitors])
end,
Await = fun Await(IsDone, Tries) ->
    IsDone() orelse (Tries > 0 andalso begin timer:sleep(10), Await(IsDone, Tries - 1) end)
end,
%% From the queue's own process, unacked messages included: the statistics lag by seconds.
Count = fun(Queue) ->
    case amqqueue:get_type(Queue) of
        rabbit_quorum_queue ->
            {Server, _} = amqqueue:get_pid(Queue),
            Nodes = maps:get(nodes, amqqueue:get_type_state(Queue)),
            Reachable = [{Server, N} || N <- Nodes, lists:member(N, [node() | nodes()])],
            {ok, _, Leader} = ra:members(Reachable, 10000),
            {ok, Overview, _} = ra:consistent_query(Leader, fun rabbit_fifo:overview/1, 10000),
            {ok, {_, Consumers}, _} =
                ra:leader_query(Leader, fun rabbit_fifo:query_consumer_count/1, 10000),
            #{num_messages := Messages, enqueue_message_bytes := Ready,
              checkout_message_bytes := Unacked} = Overview,
            #{messages => Messages, consumers => Consumers, bytes => Ready + Unacked};
        rabbit_stream_queue ->
            Name = amqqueue:get_name(Queue),
            Writer = node(amqqueue:get_pid(Queue)),
            Counters = maps:get({osiris_writer, Name}, erpc:call(Writer, osiris_counters, overview, [])),
            #{offset := Last, first_offset := First} = Counters,
            Pattern = [{'$1', [{'=:=', {element, 1, {element, 1, '$1'}}, {const, Name}}], [true]}],
            Consumers = [erpc:call(N, ets, select_count, [consumer_created, Pattern])
                         || N <- [node() | nodes()]],
            #{messages => Last + 1 - max(0, First), consumers => lists:sum(Consumers), bytes => null};
        rabbit_classic_queue ->
            Info = rabbit_amqqueue:info(Queue, [messages, consumers, message_bytes]),
            #{messages := Messages, consumers := Consumers, message_bytes := Bytes} = maps:from_list(Info),
            true = is_integer(Messages),
            #{messages => Messages, consumers => Consumers, bytes => Bytes}
    end
end,
%% A queue that does not exist is left out, and one that does not answer has no `messages`.
CountAll = fun(Names) ->
    lists:append(InParallel(fun({resource, Vhost, queue, Name} = Resource) ->
        case rabbit_amqqueue:lookup(Resource) of
            {ok, Queue} -> [(try Count(Queue) catch _:_ -> #{} end)#{vhost => Vhost, name => Name}];
            {error, not_found} -> []
        end
    end, Names, 32))
end,
%% With a `node`, a classic queue lives there and a quorum queue is led from there.
Declare = fun(#{<<"durable">> := Durable, <<"auto_delete">> := AutoDelete} = Wanted) ->
    #{<<"arguments">> := #{<<"x-queue-type">> := Type} = Arguments} = Wanted,
    Common = [QueueName(Wanted), Durable, AutoDelete, rabbit_misc:to_amqp_table(Arguments), none, Actor],
    Node = binary_to_atom(maps:get(<<"node">>, Wanted, <<"any">>)),
    Place = [{ignore_location, Node} || Type =:= <<"classic">>, Node =/= any],
    Queue = case apply(rabbit_amqqueue, declare, Common ++ Place) of
        {Outcome, Declared} when Outcome =:= new; Outcome =:= existing -> Declared;
        Other -> error(Other)
    end,
    case amqqueue:get_pid(Queue) of
        {Server, Leader} when Node =/= any, Leader =/= Node ->
            catch ra:transfer_leadership({Server, Leader}, {Server, Node});
        _ -> ok
    end,
    ok
end,
Failures = fun(Results) -> [#{object => Item, reason => Text} || {failed, Item, Text} <- Results] end,
