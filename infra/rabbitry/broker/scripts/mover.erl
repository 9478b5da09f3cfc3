%% A fun that other scripts include. It moves the messages that are in one queue now to another,
%% and acks each only once its copy is confirmed. A direct connection keeps every property as it
%% is, user-id too. With `died_in` it takes only that queue's dead letters.
Move = fun(#{<<"vhost">> := Vhost, <<"from">> := From, <<"to">> := To, <<"via">> := Via} = Order) ->
    {ok, Parameters} = amqp_uri:parse("amqp://", Vhost),
    {ok, Connection} = amqp_connection:start(Parameters),
    try
        {ok, Channel} = amqp_connection:open_channel(Connection),
        Call = fun(Method) -> amqp_channel:call(Channel, Method) end,
        {'queue.declare_ok', _, Ready, _} = Call({'queue.declare', 0, From, true, false, false, false, false, []}),
        %% Through a fanout exchange a message keeps its routing key.
        Call({'exchange.declare', 0, Via, <<"fanout">>, false, true, true, false, false, []}),
        Call({'queue.bind', 0, To, Via, <<>>, false, []}),
        Call({'confirm.select', false}),
        amqp_channel:register_confirm_handler(Channel, self()),
        amqp_channel:register_return_handler(Channel, self()),
        DiedIn = maps:get(<<"died_in">>, Order, any),
        Forgotten = maps:get(<<"forget_headers">>, Order),
        %% Messages that are passed over stay unacked, so they would use up a consumer's prefetch.
        Consumes = DiedIn =:= any andalso Ready > 0,
        Consumes andalso Call({'basic.qos', 0, 1000, false}),
        Consumes andalso amqp_channel:subscribe(
            Channel, {'basic.consume', 0, From, Actor, false, false, false, false, []}, self()),
        Next = fun
            (Patience) when Consumes ->
                receive {{'basic.deliver', _, Tag, _, _, Key}, Message} -> {Tag, Key, Message}
                after Patience -> none end;
            (_) ->
                case Call({'basic.get', 0, From, false}) of
                    {{'basic.get_ok', Tag, _, _, Key, _}, Message} -> {Tag, Key, Message};
                    _ -> none
                end
        end,
        Source = fun(Headers) ->
            case {lists:keyfind(<<"x-last-death-queue">>, 1, Headers), lists:keyfind(<<"x-death">>, 1, Headers)} of
                {{_, _, Queue}, _} -> Queue;
                {_, {_, array, [{table, Death} | _]}} -> element(3, lists:keyfind(<<"queue">>, 1, Death));
                _ -> unknown
            end
        end,
        Send = fun Send(Unseen, Room, Sent, _) when Unseen =:= 0; Room =:= 0 -> {Unseen, Sent};
            Send(Unseen, Room, Sent, Patience) ->
                case Next(Patience) of
                    none -> {0, Sent};
                    {Tag, Key, {amqp_msg, Properties, Body}} ->
                        Headers = case element(4, Properties) of undefined -> []; Given -> Given end,
                        case DiedIn =:= any orelse Source(Headers) =:= DiedIn of
                            false -> Send(Unseen - 1, Room, Sent, Patience);
                            true ->
                                Kept = [H || H <- Headers, not lists:member(element(1, H), Forgotten)],
                                Copy = case Kept of
                                    [] -> setelement(4, Properties, undefined);
                                    _ -> setelement(4, Properties, Kept)
                                end,
                                Number = amqp_channel:next_publish_seqno(Channel),
                                ok = amqp_channel:call(Channel, {'basic.publish', 0, Via, Key, true, false},
                                                       {amqp_msg, Copy, Body}),
                                Send(Unseen - 1, Room - 1, [{Number, Tag} | Sent], Patience)
                        end
                end
        end,
        Settle = fun Settle([], Taken) -> Taken;
            Settle(Sent, Taken) ->
                Split = fun(Number, Multiple) ->
                    lists:partition(fun({N, _}) -> N =:= Number orelse (Multiple andalso N < Number) end, Sent)
                end,
                receive
                    {{'basic.return', _, _, _, _}, _} -> error({queue_is_gone, To});
                    {'basic.nack', Number, Multiple, _} -> Settle(element(2, Split(Number, Multiple)), Taken);
                    {'basic.ack', Number, Multiple} ->
                        {Confirmed, Open} = Split(Number, Multiple),
                        [ok = Call({'basic.ack', Tag, false}) || {_, Tag} <- Confirmed],
                        Settle(Open, Taken + length(Confirmed))
                after 60000 -> error({no_confirm_from, To})
                end
        end,
        Run = fun Run(Unseen, Moved, Patience) ->
            {Left, Sent} = Send(Unseen, 500, [], Patience),
            case Settle(Sent, 0) of
                Taken when Taken < length(Sent) -> #{moved => Moved + Taken, is_full => true};
                Taken when Left =:= 0 -> #{moved => Moved + Taken, is_full => false};
                Taken -> Run(Left, Moved + Taken, Patience)
            end
        end,
        Outcome = case Run(Ready, 0, 5000) of
            #{is_full := false, moved := Moved} when Consumes ->
                %% What was prefetched goes along, since a requeue would count as a delivery.
                Call({'basic.cancel', Actor, false}),
                Run(1000, Moved, 0);
            Other -> Other
        end,
        Call({'exchange.delete', 0, Via, false, false}),
        %% Acks that a quorum queue has yet to take would be lost with the channel.
        [Server] = [C || C <- rabbit_channel:list_local(),
                         (catch rabbit_channel:info(C, [connection])) =:= [{connection, Connection}]],
        Await(fun() -> rabbit_channel:info(Server, [pending_raft_commands]) =:= [{pending_raft_commands, 0}] end, 1000),
        amqp_channel:close(Channel),
        Outcome
    after
        catch amqp_connection:close(Connection)
    end
end,
%% In a process of its own, whose mailbox holds nothing from an earlier move.
MoveApart = fun(Order) -> hd(InParallel(Move, [Order], 1)) end,
