%% Deletes and redeclares while no client can publish. The fence is a resource alarm: publishers
%% wait, and lose nothing. All of it happens inside the node, so it ends even if rabbitry does not.
%% Nothing is changed unless every queue in `empty` is, and none in `quiet` may dead-letter.
%include queue_tools
%include mover
#{<<"queues">> := Queues, <<"exchanges">> := Exchanges, <<"vhosts">> := Vhosts, <<"moves">> := Moves,
  <<"empty">> := Empty, <<"quiet">> := Quiet, <<"spared">> := Spared} = Input,
%% `disc` is a spelling that connections know and the disk monitor never uses.
Alarm = {resource_limit, disc, node()},
Nodes = [node() | nodes()],
AwaitAlarm = fun() -> [catch erpc:call(N, rabbit_alarm, get_alarms, []) || N <- Nodes] end,
Drain = fun() ->
    InParallel(fun rabbit_channel:flush/1, rabbit_channel:list(), 64),
    timer:sleep(50)
end,
%% An alarm stops a connection only at its next publish, and lets that through if it has no body.
%% So for the swap itself, connections are not read at all. They go on when the holder ends.
Unread = fun(Work) ->
    Script = self(),
    Holders = [spawn_monitor(N, fun() ->
        Monitor = erlang:monitor(process, Script),
        [catch erlang:suspend_process(Reader) || Reader <- rabbit_networking:local_connections()],
        Script ! {holding, self()},
        receive {'DOWN', Monitor, _, _, _} -> ok after 60000 -> ok end
    end) || N <- Nodes],
    try
        [receive {holding, Holder} -> ok; {'DOWN', M, _, _, Why} -> error(Why) end || {Holder, M} <- Holders],
        Work()
    after
        [exit(Holder, kill) || {Holder, _} <- Holders]
    end
end,
Obstacles = fun() ->
    InVhosts = lists:flatmap(fun rabbit_amqqueue:list_names/1, Vhosts) -- lists:map(QueueName, Spared),
    IsUsed = fun(Found) -> maps:get(messages, Found, 1) > 0 orelse maps:get(consumers, Found) > 0 end,
    Timed = [QueueName(Q) || #{<<"is_timed">> := true} = Q <- Quiet],
    IsActive = fun(#{vhost := Vhost, name := Name} = Found) ->
        maps:get(messages, Found, 1) > 0 andalso
            (maps:get(consumers, Found, 1) > 0 orelse lists:member({resource, Vhost, queue, Name}, Timed))
    end,
    lists:filter(IsActive, CountAll(lists:map(QueueName, Quiet)))
        ++ lists:filter(IsUsed, CountAll(lists:map(QueueName, Empty) ++ InVhosts))
end,
%% An auto-delete exchange goes with its last binding, so the sources come back first.
KeepingBindings = fun(Bindings, Change) ->
    Sources = [X || Name <- lists:usort([element(2, B) || B <- Bindings]), {ok, X} <- [rabbit_exchange:lookup(Name)]],
    try Change()
    after
        [apply(rabbit_exchange, declare, [element(N, X) || N <- lists:seq(2, 7)] ++ [Actor])
         || X <- Sources, rabbit_exchange:lookup(element(2, X)) =:= {error, not_found}],
        [rabbit_binding:add(B, Actor) || B <- Bindings]
    end
end,
Explicit = fun(Bindings) -> [B || {binding, {resource, _, _, Source}, _, _, _} = B <- Bindings, Source =/= <<>>] end,
SwapQueue = fun(Order) ->
    Name = QueueName(Order),
    Delete = fun() ->
        case rabbit_amqqueue:lookup(Name) of
            {ok, Old} -> {ok, _} = rabbit_amqqueue:delete(Old, false, false, Actor);
            _ -> ok
        end
    end,
    case Order of
        #{<<"arguments">> := _} ->
            KeepingBindings(Explicit(rabbit_binding:list_for_destination(Name)), fun() -> Delete(), Declare(Order) end);
        _ -> Delete()
    end
end,
SwapExchange = fun(#{<<"vhost">> := Vhost, <<"name">> := Exchange, <<"type">> := Type} = Wanted) ->
    Name = {resource, Vhost, exchange, Exchange},
    Flags = [maps:get(Flag, Wanted) || Flag <- [<<"durable">>, <<"auto_delete">>, <<"internal">>]],
    Arguments = rabbit_misc:to_amqp_table(maps:get(<<"arguments">>, Wanted)),
    Definition = [Name, rabbit_exchange:check_type(Type)] ++ Flags ++ [Arguments, Actor],
    KeepingBindings(rabbit_binding:list_for_source(Name) ++ rabbit_binding:list_for_destination(Name), fun() ->
        rabbit_exchange:delete(Name, false, Actor),
        apply(rabbit_exchange, declare, Definition)
    end)
end,
Swap = fun() ->
    Drain(),
    Unmoved = Failures(lists:map(MoveApart, Moves)),
    %% A queue learns a moment later that the mover has gone.
    Moves =/= [] andalso Await(fun() -> Obstacles() =:= [] end, 50),
    case {Unmoved, Obstacles()} of
        {[], []} ->
            Results = InParallel(SwapExchange, Exchanges, 1) ++ InParallel(SwapQueue, Queues, 32),
            %% A channel must learn that the old queue is gone before it publishes to the new one.
            Drain(),
            #{failures => Failures(Results), obstacles => []};
        {Failed, Found} -> #{failures => Failed, obstacles => Found}
    end
end,
%% One fence at a time, or the first to end would open the other.
Lock = {rabbitry_fence, self()},
global:set_lock(Lock, Nodes),
rabbit_alarm:set_alarm({Alarm, []}),
try
    AwaitAlarm(),
    case Unread(Swap) of
        #{failures := [], obstacles := []} = Outcome ->
            Delete = fun(Vhost) -> ok = rabbit_vhost:delete(Vhost, Actor) end,
            Outcome#{failures => Failures(InParallel(Delete, Vhosts, 1))};
        Outcome -> Outcome
    end
after
    rabbit_alarm:clear_alarm(Alarm),
    AwaitAlarm(),
    global:del_lock(Lock, Nodes)
end
